#include <vector>

#include "core/operator.h"

// The build writes this header, which defines PERCEPTOPS_FOR_EACH_ROWS.
#include "operator_files.h"

namespace perceptops {

#define PERCEPTOPS_DECLARE(rows) std::vector<const Operator*> rows();
PERCEPTOPS_FOR_EACH_ROWS(PERCEPTOPS_DECLARE)

std::span<const Operator* const> operators() {
#define PERCEPTOPS_CALL(rows) rows(),
  static const std::vector<const Operator*> table = [] {
    std::vector<const Operator*> all;
    for (const auto& rows : {PERCEPTOPS_FOR_EACH_ROWS(PERCEPTOPS_CALL)}) {
      for (const Operator* row : rows) all.push_back(row);
    }
    return all;
  }();
  return table;
}

const Operator& find_operator(std::string_view name) {
  for (const Operator* op : operators()) {
    if (op->name == name) return *op;
  }
  throw InvalidArgument(text("there is no operator named ", name));
}

}  // namespace perceptops
