/* The contract between QEMU's shim and the engine library that it loads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HICAIN_ENGINE_VERSION 2
#define HICAIN_ENGINE_LIBRARY "../lib/libhicain-engine.so" /* from the folder that holds QEMU */
#define HICAIN_ENGINE_SYMBOL "hicain_engine"

/* What QEMU does for the engine. Any thread may call these, and none of them takes QEMU's big lock. */
struct hicain_host {
  void* opaque;
  /* These reach RAM only, and return false for anything else. */
  bool (*read)(void* opaque, uint64_t addr, void* to, size_t size);
  bool (*write)(void* opaque, uint64_t addr, const void* from, size_t size);
  /* Atomic against the guest's CPUs. `value` gives the expected word and returns the one found. */
  bool (*compare_swap)(void* opaque, uint64_t addr, uint64_t* value, uint64_t desired);
  /* Bit N asks for MSI-X vector N. */
  void (*interrupt)(void* opaque, uint32_t vectors);
};

/* The device's properties as the user gave them. Those left out are null or zero. */
struct hicain_properties {
  const char* socket_path;
  const char* socket_path2;
  const char* link_layer;
  uint32_t node;
  uint32_t adapter;
  uint8_t mac[6];
};

struct hicain_device;

struct hicain_engine {
  uint32_t version;
  /* On failure, returns NULL and fills in `error`. */
  struct hicain_device* (*create)(const struct hicain_host* host, const struct hicain_properties* properties,
                                  char* error, size_t error_size);
  /* The body of the device's thread. It returns after stop(). */
  void (*run)(struct hicain_device* device);
  void (*stop)(struct hicain_device* device);
  /* Once run() has returned and no register access is under way. */
  void (*destroy)(struct hicain_device* device);

  void (*reset)(struct hicain_device* device);
  /* While the VM is not running, the device leaves its memory alone and its clock stands still. */
  void (*set_running)(struct hicain_device* device, bool running);

  /* These may do the device's work or sleep briefly, so the caller must not hold the big lock. */
  uint64_t (*read_register)(struct hicain_device* device, uint64_t offset);
  void (*write_register)(struct hicain_device* device, uint64_t offset, uint64_t value);
};
