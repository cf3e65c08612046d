/*
 * Squares 0 to 255 on every GPU that CUDA offers, and prints a line for each: its UUID and the squares' sum.
 * It needs only the driver, which compiles the kernel. Exits 3 if CUDA offers no GPU, and 1 on other
 * failures. With `stay` it then keeps its GPUs without using them, and with `work` keeps the first one busy.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT 256
#define EXIT_NO_GPU 3

static const char kernel_source[] = ".version 6.0\n"
                                    ".target sm_30\n"
                                    ".address_size 64\n"
                                    ".visible .entry squares(.param .u64 results)\n"
                                    "{\n"
                                    "    .reg .u32 %index, %square;\n"
                                    "    .reg .u64 %slot;\n"
                                    "    mov.u32 %index, %tid.x;\n"
                                    "    mul.lo.u32 %square, %index, %index;\n"
                                    "    ld.param.u64 %slot, [results];\n"
                                    "    cvta.to.global.u64 %slot, %slot;\n"
                                    "    mad.wide.u32 %slot, %index, 4, %slot;\n"
                                    "    st.global.u32 [%slot], %square;\n"
                                    "    ret;\n"
                                    "}\n";

typedef unsigned long long gpu_address;

typedef int cuInit(unsigned flags);
typedef int cuDeviceGetCount(int *ret_count);
typedef int cuDeviceGet(int *ret_device, int ordinal);
typedef int cuDeviceGetUuid(unsigned char ret_uuid[16], int device);
typedef int cuDevicePrimaryCtxRetain(void **ret_context, int device);
typedef int cuCtxSetCurrent(void *context);
typedef int cuModuleLoadData(void **ret_module, const void *image);
typedef int cuModuleGetFunction(void **ret_function, void *module, const char *name);
typedef int cuMemAlloc_v2(gpu_address *ret_address, size_t bytes);
typedef int cuMemcpyDtoH_v2(void *to, gpu_address from, size_t bytes);
typedef int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                           unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                           void *stream, void **parameters, void **extra);

static void *find(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;

    if (!function) {
        fprintf(stderr, "%s\n", dlerror());
        exit(EXIT_FAILURE);
    }
    return function;
}

static void check(const char *name, int status, int exit_status)
{
    if (status != 0) {
        fprintf(stderr, "%s gave CUDA error %d\n", name, status);
        exit(exit_status);
    }
}

#define CALL(name, ...) ((name *)find(#name))(__VA_ARGS__)
#define MUST(name, ...) check(#name, CALL(name, __VA_ARGS__), EXIT_FAILURE)

static unsigned sum_squares(int device, int repeats_for_ever)
{
    void *context, *module, *kernel;
    gpu_address results;
    void *parameters[] = {&results};
    unsigned squares[COUNT], sum = 0;

    MUST(cuDevicePrimaryCtxRetain, &context, device);
    MUST(cuCtxSetCurrent, context);
    MUST(cuModuleLoadData, &module, kernel_source);
    MUST(cuModuleGetFunction, &kernel, module, "squares");
    MUST(cuMemAlloc_v2, &results, sizeof squares);
    do // NOLINT(bugprone-infinite-loop): until it is killed
        MUST(cuLaunchKernel, kernel, 1, 1, 1, COUNT, 1, 1, 0, NULL, parameters, NULL);
    while (repeats_for_ever);
    MUST(cuMemcpyDtoH_v2, squares, results, sizeof squares);
    for (int i = 0; i < COUNT; i++)
        sum += squares[i];
    return sum;
}

static void print_uuid(int device)
{
    unsigned char uuid[16];

    MUST(cuDeviceGetUuid, uuid, device);
    printf("GPU");
    for (int i = 0; i < 16; i++)
        printf("%s%02x", i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    int count, device;

    check("cuInit", CALL(cuInit, 0), EXIT_NO_GPU);
    MUST(cuDeviceGetCount, &count);
    for (int i = 0; i < count; i++) {
        MUST(cuDeviceGet, &device, i);
        print_uuid(device);
        printf(" %u\n", sum_squares(device, strcmp(mode, "work") == 0));
    }
    fflush(stdout);
    if (strcmp(mode, "stay") == 0)
        pause();
    return count > 0 ? EXIT_SUCCESS : EXIT_NO_GPU;
}
