#pragma once

#include <span>
#include <vector>

#include "core/argument.h"
#include "core/signature.h"
#include "ops/attention/problem.h"
#include "perceptops/fused_deformable_attention.h"

// The description of the inputs that attention and its gradient share.
namespace perceptops::attention {

std::vector<Port> input_ports();

/// Checks their shapes and gives the output's, [N,Q,M,D].
SymbolicShape check_input_shapes(std::span<const Argument> in);

Sampling sampling_of(std::span<const Input> in);

// The same for the fused operator.
std::vector<Port> fused_input_ports();
void check_attributes(const FusedDeformableAttention& op);
SymbolicShape check_input_shapes(const FusedDeformableAttention& op, std::span<const Argument> in);
Sampling sampling_of(const FusedDeformableAttention& op, std::span<const Input> in);

}  // namespace perceptops::attention
