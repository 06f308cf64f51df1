#include "hosts/python/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <new>

#include "hosts/python/address.h"

namespace perceptops::python {

void* pointer_of(nb::handle memory) {
  if (nb::isinstance<nb::int_>(memory)) return pointer_to(nb::cast<std::uintptr_t>(memory));
  Py_buffer view;
  if (PyObject_GetBuffer(memory.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
  void* pointer = view.buf;
  PyBuffer_Release(&view);
  return pointer;
}

void ask_for_huge_pages(void* data, std::size_t bytes) {
  constexpr std::size_t kLeastBytes = std::size_t{4} << 20;  // NumPy's threshold
  if (bytes < kLeastBytes) return;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, data, bytes) != nullptr) madvise(data, bytes / page * page, MADV_HUGEPAGE);
}

bool zero_by_dropping_pages(void* data, std::size_t bytes) {
  constexpr std::size_t kLeastBytes = std::size_t{32} << 20;  // glibc reuses smaller blocks, with their pages
  if (bytes < kLeastBytes) return false;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* pages = data;
  std::size_t rest = bytes;
  std::align(page, page, pages, rest);
  const std::size_t whole = rest / page * page;
  // MADV_FREE succeeds only on private anonymous memory, which is the kind that MADV_DONTNEED zeroes.
  if (madvise(pages, whole, MADV_FREE) != 0 || madvise(pages, whole, MADV_DONTNEED) != 0) return false;
  std::memset(data, 0, bytes - rest);
  std::memset(static_cast<std::byte*>(pages) + whole, 0, rest - whole);
  return true;
}

HostWorkspace host_workspace(std::size_t bytes) {
  HostWorkspace workspace(bytes > 0 ? std::malloc(bytes) : nullptr, &std::free);
  if (bytes > 0 && !workspace) throw std::bad_alloc();
  ask_for_huge_pages(workspace.get(), bytes);
  return workspace;
}

}  // namespace perceptops::python
