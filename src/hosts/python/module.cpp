#include <nanobind/stl/string.h>

#include <exception>

#include "core/devices.h"
#include "hosts/python/bindings.h"
#include "hosts/python/cuda.h"
#include "perceptops/error.h"

namespace nb = nanobind;

NB_MODULE(_native, module) {
  using namespace perceptops::python;
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

  // Other errors derive from std::runtime_error, and so become RuntimeError.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const perceptops::InvalidArgument& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    }
  });
  // Daemon threads may still be inside a call at exit.
  nb::set_leak_warnings(false);

  module.attr("__version__") = PERCEPTOPS_VERSION;
  module.def("why_no_cuda", &perceptops::why_no_cuda, WithoutGil());
  module.def("cuda_allocate", &cuda::allocate, WithoutGil());
  module.def("cuda_free", &cuda::release, WithoutGil());
  module.def("cuda_copy", &cuda::copy, WithoutGil());
  module.def("cuda_synchronize", &cuda::synchronize, WithoutGil());
#if PERCEPTOPS_WITH_CUDA
  module.def("cuda_allocate_pinned", &cuda::allocate_pinned, WithoutGil());
  module.def("cuda_free_pinned", &cuda::release_pinned, WithoutGil());
  module.def("cuda_create_stream", &cuda::create_stream, WithoutGil());
  module.def("cuda_order", &cuda::order);
  module.def("cuda_begin_capture", &cuda::begin_capture);
  module.def("cuda_end_capture", &cuda::end_capture, WithoutGil());
  module.def("cuda_launch_graph", &cuda::launch_graph, WithoutGil());
  module.def("cuda_free_graph", &cuda::release_graph, WithoutGil());
#endif
  bind_long_way(module);
  bind_dlpack(module);
  bind_short_ways(module);
  bind_tables(module);
}
