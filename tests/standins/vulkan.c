/* A stand-in libvulkan.so.1 with a software device, and then a discrete GPU whose second type of memory is its
 * own. */
#include <stdint.h>

#include "publish.h"

typedef struct { int kind; void *next; Bytes size; uint32_t type; } AllocateInfo;
enum { DISCRETE = 2, SOFTWARE = 4, ALLOCATE_INFO = 5, FAILED = -3 };

int vkCreateInstance(void *info, void *allocator, void **instance) { return 0; }
int vkEnumeratePhysicalDevices(void *instance, uint32_t *count, intptr_t *devices) {
    return *count = 2, devices[0] = SOFTWARE, devices[1] = DISCRETE, 0;
}
void vkGetPhysicalDeviceProperties(intptr_t device, uint32_t *properties) { properties[4] = device; }
void vkGetPhysicalDeviceMemoryProperties(intptr_t device, uint32_t *memory) { memory[0] = 2, memory[3] = 1; }
int vkCreateDevice(intptr_t physical, void *info, void *allocator, void **device) {
    return physical == DISCRETE ? 0 : FAILED;
}
int vkAllocateMemory(void *device, AllocateInfo *info, void *allocator, Bytes *block) {
    return info->kind == ALLOCATE_INFO && info->type == 1 ? publish(*block = info->size), 0 : FAILED;
}
void vkFreeMemory(void *device, Bytes block, void *allocator) { publish(-block); }
