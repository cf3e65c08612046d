#include "web/page.h"

/* clang-format off */
const struct page_file page_files[] = {
    {"index.html", (const unsigned char[]){
#embed "page/index.html" suffix(, 0)
    }},
    {"icon.svg", (const unsigned char[]){
#embed "page/icon.svg" suffix(, 0)
    }},
    {"style.css", (const unsigned char[]){
#embed "page/style.css" suffix(, 0)
    }},
    {"main.js", (const unsigned char[]){
#embed "page/main.js" suffix(, 0)
    }},
    {"dom.js", (const unsigned char[]){
#embed "page/dom.js" suffix(, 0)
    }},
    {"format.js", (const unsigned char[]){
#embed "page/format.js" suffix(, 0)
    }},
    {"devices.js", (const unsigned char[]){
#embed "page/devices.js" suffix(, 0)
    }},
    {"queues.js", (const unsigned char[]){
#embed "page/queues.js" suffix(, 0)
    }},
    {"timeline.js", (const unsigned char[]){
#embed "page/timeline.js" suffix(, 0)
    }},
    {"waiting.js", (const unsigned char[]){
#embed "page/waiting.js" suffix(, 0)
    }},
    {},
};
