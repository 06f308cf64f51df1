#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "perceptops/context.h"
#include "perceptops/span.h"
#include "perceptops/tensor.h"

// The calls that serve every operator. Tensors are passed in the order that the operator's header
// lists them. An optional one is left out with `{}`, or dropped from the end. All calls are thread-safe.
namespace perceptops {

/// The type and shape of each output, with null data. Reads only the inputs' types and shapes.
template <class Op>
std::vector<Output> describe_outputs(const Op& op, Span<Input> inputs);

/// Bytes of workspace with which run() is fastest. They also do for every smaller shape. A later release may
/// ask for more.
template <class Op>
std::size_t workspace_size(const Op& op, Span<Input> inputs, Device device);

/// The fewest bytes with which run() works. They too do for every smaller shape, and never grow in a later
/// release.
template <class Op>
std::size_t minimum_workspace_size(const Op& op, Span<Input> inputs, Device device);

/// Writes every byte of the outputs, which must overlap neither each other, the inputs nor the workspace.
template <class Op>
void run(const Op& op, Span<Input> inputs, Span<Output> outputs, const Context& context);

/// Gives memory on the call's device, aligned for any element. The caller keeps it and frees it.
using Allocate = std::function<void*(std::size_t bytes)>;

/// Runs the operator, and asks `allocate` for each output that is not empty. This is the only way to run an
/// operator whose outputs' sizes depend on the data. On a GPU such an operator waits for the stream once, to
/// learn the sizes, so it cannot be captured in a graph.
template <class Op>
std::vector<Output> run_allocating(const Op& op, Span<Input> inputs, const Allocate& allocate,
                                   const Context& context);

}  // namespace perceptops
