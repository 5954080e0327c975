/*
 * The hicain-vnic PCI device: QEMU's side of the engine, which does all the work.
 *
 * SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-or-later
 */
#include "qemu/osdep.h"

#include <dlfcn.h>

#include "hw/core/cpu.h"
#include "hw/core/qdev-properties-system.h"
#include "hw/core/qdev-properties.h"
#include "hw/pci/msix.h"
#include "hw/pci/pci_device.h"
#include "migration/vmstate.h"
#include "net/net.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "qemu/module.h"
#include "qemu/rcu.h"
#include "system/memory.h"
#include "system/memory_cached.h"
#include "system/runstate.h"
#include "system/system.h"

#include "hicain/device.h"
#include "hicain/engine.h"

#define TYPE_HICAIN_VNIC "hicain-vnic"
OBJECT_DECLARE_SIMPLE_TYPE(HicainVnic, HICAIN_VNIC)

struct HicainVnic {
  PCIDevice pci;
  char* socket_path;
  char* socket_path2;
  char* link_layer;
  uint32_t node;
  uint32_t adapter;
  MACAddr mac;

  const struct hicain_engine* engine;
  struct hicain_device* device;
  QemuThread thread;
  MemoryRegion registers;
  QEMUBH* interrupt_bh;
  uint32_t pending_vectors;
  VMChangeStateEntry* run_state;
  Notifier exit_notifier;
};

/* Set while this thread is inside a register access, which delivers interrupts itself on its way out. */
static __thread bool in_register_access;

/*
 * Finds the RAM at addr and shortens *size to what is contiguous. QEMU's own DMA helpers would take the big
 * lock for ROM or MMIO, and a reset holds that lock while it waits for the engine.
 */
static bool find_ram(HicainVnic* vnic, uint64_t addr, hwaddr* size, bool is_write, MemoryRegionCache* ram) {
  MemoryRegion* region = address_space_translate(pci_get_address_space(&vnic->pci), addr, &ram->xlat, size,
                                                 is_write, MEMTXATTRS_UNSPECIFIED);
  if (!memory_access_is_direct(region, is_write, MEMTXATTRS_UNSPECIFIED)) return false;
  ram->mrs.mr = region;
  ram->is_write = is_write;
  ram->ptr = qemu_map_ram_ptr(region->ram_block, ram->xlat);
  return true;
}

static bool dma_read(void* opaque, uint64_t addr, void* to, size_t size) {
  RCU_READ_LOCK_GUARD();
  for (hwaddr done = 0, step; done < size; done += step) {
    MemoryRegionCache ram;
    step = size - done;
    if (!find_ram(opaque, addr + done, &step, false, &ram)) return false;
    memcpy((char*)to + done, ram.ptr, step);
  }
  return true;
}

static bool dma_write(void* opaque, uint64_t addr, const void* from, size_t size) {
  RCU_READ_LOCK_GUARD();
  for (hwaddr done = 0, step; done < size; done += step) {
    MemoryRegionCache ram;
    step = size - done;
    if (!find_ram(opaque, addr + done, &step, true, &ram)) return false;
    memcpy(ram.ptr, (const char*)from + done, step);
    /* Drops any code that was translated from these bytes. */
    address_space_cache_invalidate(&ram, 0, step);
  }
  return true;
}

static bool dma_compare_swap(void* opaque, uint64_t addr, uint64_t* value, uint64_t desired) {
  RCU_READ_LOCK_GUARD();
  MemoryRegionCache ram;
  hwaddr size = sizeof(*value);
  if (addr % size != 0 || !find_ram(opaque, addr, &size, true, &ram) || size != sizeof(*value)) return false;
  *value = qatomic_cmpxchg((uint64_t*)ram.ptr, *value, desired);
  address_space_cache_invalidate(&ram, 0, size);
  return true;
}

static void deliver_interrupts(void* opaque) {
  HicainVnic* vnic = opaque;
  uint32_t vectors = qatomic_xchg(&vnic->pending_vectors, 0);
  for (unsigned vector = 0; vector < HICAIN_VECTORS; vector++) {
    if ((vectors >> vector & 1) && msix_enabled(&vnic->pci)) msix_notify(&vnic->pci, vector);
  }
}

static void request_interrupts(void* opaque, uint32_t vectors) {
  HicainVnic* vnic = opaque;
  qatomic_or(&vnic->pending_vectors, vectors);
  if (!in_register_access) qemu_bh_schedule(vnic->interrupt_bh);
}

/* TCG calls register handlers with the big lock, and KVM without. Returns which it was. */
static bool enter_engine(void) {
  bool was_locked = bql_locked();
  if (was_locked) bql_unlock();
  in_register_access = true;
  return was_locked;
}

static void leave_engine(HicainVnic* vnic, bool was_locked) {
  in_register_access = false;
  if (was_locked) bql_lock();
  if (qatomic_read(&vnic->pending_vectors)) {
    BQL_LOCK_GUARD();
    deliver_interrupts(vnic);
  }
}

static uint64_t read_register(void* opaque, hwaddr offset, unsigned size) {
  HicainVnic* vnic = opaque;
  bool was_locked = enter_engine();
  uint64_t value = vnic->engine->read_register(vnic->device, offset);
  leave_engine(vnic, was_locked);
  return value;
}

static void write_register(void* opaque, hwaddr offset, uint64_t value, unsigned size) {
  HicainVnic* vnic = opaque;
  bool was_locked = enter_engine();
  vnic->engine->write_register(vnic->device, offset, value);
  leave_engine(vnic, was_locked);
}

/* Another device's DMA could land here too, but that device counts on keeping the big lock. */
static bool comes_from_cpu(void* opaque, hwaddr offset, unsigned size, bool is_write, MemTxAttrs attrs) {
  return current_cpu && !attrs.unspecified;
}

static const MemoryRegionOps register_ops = {
    .read = read_register,
    .write = write_register,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = {.min_access_size = 4, .max_access_size = 8, .accepts = comes_from_cpu},
    .impl = {.min_access_size = 4, .max_access_size = 8},
};

static void* run_engine(void* opaque) {
  HicainVnic* vnic = opaque;
  rcu_register_thread();
  vnic->engine->run(vnic->device);
  rcu_unregister_thread();
  return NULL;
}

static void stop_engine(HicainVnic* vnic) {
  vnic->engine->stop(vnic->device);
  qemu_thread_join(&vnic->thread);
}

static void on_qemu_exit(Notifier* notifier, void* data) {
  stop_engine(container_of(notifier, HicainVnic, exit_notifier));
}

static void on_run_state(void* opaque, bool running, RunState state) {
  HicainVnic* vnic = opaque;
  vnic->engine->set_running(vnic->device, running);
}

static const struct hicain_engine* load_engine(Error** errp) {
  g_autofree char* program = g_file_read_link("/proc/self/exe", NULL);
  g_autofree char* folder = g_path_get_dirname(program ? program : ".");
  g_autofree char* path = g_build_filename(folder, HICAIN_ENGINE_LIBRARY, NULL);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  const struct hicain_engine* engine = library ? dlsym(library, HICAIN_ENGINE_SYMBOL) : NULL;
  if (!engine) {
    error_setg(errp, "cannot load the HiCAIN engine: %s; run ./build_and_test.sh --build-only", dlerror());
    return NULL;
  }
  if (engine->version != HICAIN_ENGINE_VERSION) {
    error_setg(errp, "%s does not match this QEMU; run ./build_and_test.sh --build-only", path);
    return NULL;
  }
  return engine;
}

static void hicain_realize(PCIDevice* pci, Error** errp) {
  HicainVnic* vnic = HICAIN_VNIC(pci);
  const struct hicain_host host = {vnic, dma_read, dma_write, dma_compare_swap, request_interrupts};
  struct hicain_properties properties = {.socket_path = vnic->socket_path,
                                         .socket_path2 = vnic->socket_path2,
                                         .link_layer = vnic->link_layer,
                                         .node = vnic->node,
                                         .adapter = vnic->adapter};
  char error[512];

  memcpy(properties.mac, vnic->mac.a, sizeof(properties.mac));
  vnic->engine = load_engine(errp);
  if (!vnic->engine) return;
  vnic->device = vnic->engine->create(&host, &properties, error, sizeof(error));
  if (!vnic->device) {
    error_setg(errp, "%s", error);
    return;
  }
  if (msix_init_exclusive_bar(pci, HICAIN_VECTORS, HICAIN_BAR_MSIX, errp)) return;
  for (unsigned vector = 0; vector < HICAIN_VECTORS; vector++) msix_vector_use(pci, vector);

  memory_region_init_io(&vnic->registers, OBJECT(vnic), &register_ops, vnic, TYPE_HICAIN_VNIC,
                        HICAIN_REGISTERS_SIZE);
  memory_region_enable_lockless_io(&vnic->registers);
  pci_register_bar(pci, HICAIN_BAR_REGISTERS, PCI_BASE_ADDRESS_SPACE_MEMORY, &vnic->registers);

  vnic->interrupt_bh = qemu_bh_new(deliver_interrupts, vnic);
  vnic->run_state = qemu_add_vm_change_state_handler(on_run_state, vnic);
  vnic->engine->set_running(vnic->device, runstate_is_running());
  vnic->exit_notifier.notify = on_qemu_exit;
  qemu_add_exit_notifier(&vnic->exit_notifier);
  qemu_thread_create(&vnic->thread, "hicain", run_engine, vnic, QEMU_THREAD_JOINABLE);
}

static void hicain_exit(PCIDevice* pci) {
  HicainVnic* vnic = HICAIN_VNIC(pci);
  qemu_remove_exit_notifier(&vnic->exit_notifier);
  qemu_del_vm_change_state_handler(vnic->run_state);
  stop_engine(vnic);
  qemu_bh_delete(vnic->interrupt_bh);
  msix_uninit_exclusive_bar(pci);
}

/* A vCPU may still be in a register access after an unplug; it holds a reference until it leaves. */
static void hicain_finalize(Object* object) {
  HicainVnic* vnic = HICAIN_VNIC(object);
  if (vnic->device) vnic->engine->destroy(vnic->device);
}

static void hicain_reset(Object* object, ResetType type) {
  HicainVnic* vnic = HICAIN_VNIC(object);
  vnic->engine->reset(vnic->device);
  qatomic_set(&vnic->pending_vectors, 0);
}

static const Property hicain_properties[] = {
    DEFINE_PROP_STRING("socket_path", HicainVnic, socket_path),
    DEFINE_PROP_STRING("socket_path2", HicainVnic, socket_path2),
    DEFINE_PROP_STRING("link_layer", HicainVnic, link_layer),
    DEFINE_PROP_UINT32("node", HicainVnic, node, 0),
    DEFINE_PROP_UINT32("adapter", HicainVnic, adapter, 0),
    DEFINE_PROP_MACADDR("mac", HicainVnic, mac),
};

static const VMStateDescription hicain_vmstate = {.name = TYPE_HICAIN_VNIC, .unmigratable = 1};

static void hicain_class_init(ObjectClass* klass, const void* data) {
  DeviceClass* device = DEVICE_CLASS(klass);
  PCIDeviceClass* pci = PCI_DEVICE_CLASS(klass);

  pci->realize = hicain_realize;
  pci->exit = hicain_exit;
  pci->vendor_id = pci->subsystem_vendor_id = HICAIN_PCI_VENDOR;
  pci->device_id = pci->subsystem_id = HICAIN_PCI_DEVICE;
  pci->revision = HICAIN_PCI_REVISION;
  pci->class_id = PCI_CLASS_NETWORK_ETHERNET;
  RESETTABLE_CLASS(klass)->phases.hold = hicain_reset;
  device->desc = "HiCAIN virtual RDMA adapter";
  device->vmsd = &hicain_vmstate;
  device_class_set_props(device, hicain_properties);
  set_bit(DEVICE_CATEGORY_NETWORK, device->categories);
}

static const TypeInfo hicain_types[] = {{
    .name = TYPE_HICAIN_VNIC,
    .parent = TYPE_PCI_DEVICE,
    .instance_size = sizeof(HicainVnic),
    .instance_finalize = hicain_finalize,
    .class_init = hicain_class_init,
    .interfaces = (const InterfaceInfo[]){{INTERFACE_CONVENTIONAL_PCI_DEVICE}, {}},
}};

DEFINE_TYPES(hicain_types)
