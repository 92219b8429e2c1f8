// jaxrl._native. Each area has its bindings in a file of its own beside this one.
#include <nanobind/nanobind.h>

namespace nb = nanobind;

void bind_console(nb::module_& module);
void bind_episode(nb::module_& module);
void bind_pure(nb::module_& module);
void bind_isa(nb::module_& module);
void bind_network(nb::module_& module);
void bind_gradients(nb::module_& module);
void bind_pixels(nb::module_& module);

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // Python caches open games until the process ends.
  // One line for each area.
  bind_isa(module);
  bind_network(module);
  bind_gradients(module);
  bind_pixels(module);
  bind_console(module);
  bind_episode(module);
  bind_pure(module);
}
