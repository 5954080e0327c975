// The engine library's one symbol: the table through which QEMU's shim calls it.
#include <fmt/format.h>

#include "pci/engine.h"

struct hicain_device : hicain::pci::Engine {
  using Engine::Engine;
};

namespace {

hicain_device* create(const hicain_host* host, const hicain_properties* given, char* error,
                      size_t error_size) {
  const auto refuse = [&](std::string_view reason) {
    *fmt::format_to_n(error, error_size - 1, "{}", reason).out = '\0';
    return nullptr;
  };
  const auto properties = hicain::pci::check_properties(*given);
  if (!properties) return refuse(properties.error());
  auto loop = hicain::runtime::EventLoop::create();
  if (!loop) return refuse(loop.error());
  return new hicain_device(*host, std::move(*loop), *properties);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const struct hicain_engine hicain_engine = {
    .version = HICAIN_ENGINE_VERSION,
    .create = create,
    .run = [](hicain_device* device) { device->run(); },
    .stop = [](hicain_device* device) { device->stop(); },
    .destroy = [](hicain_device* device) { delete device; },
    .reset = [](hicain_device* device) { device->reset(); },
    .set_running = [](hicain_device* device, bool running) { device->set_running(running); },
    .read_register = [](hicain_device* device, uint64_t offset) { return device->read_register(offset); },
    .write_register = [](hicain_device* device, uint64_t offset,
                         uint64_t value) { device->write_register(offset, value); },
};
