/* The ports of the kernel's Device Feature List driver. Each is one device. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "common/settings.h"

struct port {
    char *id;
    char *folder;
    char *function; /* the folder of the device that it is part of, usually a PCI function */
    char *fme;      /* the folder of its management engine; NULL on a virtual function */
    unsigned slot;
};

#define auto_ports __attribute__((cleanup(ports_done)))

/* Appends each as a struct port, in the order of their addresses. */
void ports_find(const struct roots *roots, struct buffer *ports);
void ports_done(struct buffer *ports);
const struct port *ports_get(const struct buffer *ports, const char *id);

void port_report(const struct port *port, const struct roots *roots, struct allot_device_sink *sink);

/* False if a port with this interface has no afu_id, as on some Open FPGA Stack cards. */
bool ports_tell_images(const struct buffer *ports, const char *interface);

/* Writes a UUID, or nothing for a port that is blank or never tells. -EBUSY while it is held in reset. */
int port_read_image(const struct port *port, char *ret_image, struct allot_error *err);

void port_clear_errors(const struct port *port);
