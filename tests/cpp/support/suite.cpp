#include "support/suite.h"

#include "core/operator.h"

namespace perceptops::test {
namespace {

std::deque<Suite>& added_suites() {
  static std::deque<Suite> all;
  return all;
}

}  // namespace

bool add_suite(const Suite& suite) {
  added_suites().push_back(suite);
  return true;
}

const std::deque<Suite>& suites() { return added_suites(); }

std::vector<std::vector<DType>> type_combinations(std::string_view op) {
  return find_operator(op).signature.type_combinations();
}

}  // namespace perceptops::test
