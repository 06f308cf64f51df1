#pragma once

#include <vector>

#include "core/operator.h"
#include "support/suite.h"

// The bodies of the tests that each suite gets.
namespace perceptops::test {

void check_group(const Suite& suite, const Group& group, Device device);
void check_workspace_sizes(const Suite& suite, Device device);
void check_huge_cases(const Suite& suite, Device device);
void check_many_callers(const Suite& suite);
void check_fork(const Suite& suite);

/// The library's own choice, then each kernel on each instruction set.
std::vector<KernelChoice> choices_for(const Operator& op, Device device);

/// Such as "kernel radix/portable".
std::string describe(const KernelChoice& choice);

}  // namespace perceptops::test
