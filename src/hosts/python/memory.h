#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "hosts/python/bindings.h"

// Memory on the CPU.
namespace perceptops::python {

/// `memory` is an address, or a buffer that the caller keeps alive.
void* pointer_of(nb::handle memory);

/// For large memory that is yet to be touched. NumPy asks for them, and torch does not: a result of 51 MB
/// then takes 12,501 page faults, and not 237.
void ask_for_huge_pages(void* data, std::size_t bytes);

/// Zeroes large memory by handing its pages back to the system, so that those which nobody writes cost
/// nothing. Gives false, with the content undefined, where that would not pay or is not sure to work.
bool zero_by_dropping_pages(void* data, std::size_t bytes);

using HostWorkspace = std::unique_ptr<void, decltype(&std::free)>;

HostWorkspace host_workspace(std::size_t bytes);

}  // namespace perceptops::python
