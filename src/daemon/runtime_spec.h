/* What a container needs in order to use some devices, gathered from their plugins while the call waits. */
#pragma once

struct spec_inquiry;

/* At any stage. Takes NULL. */
void spec_inquiry_free(struct spec_inquiry *inquiry);
