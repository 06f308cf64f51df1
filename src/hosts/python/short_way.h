#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "hosts/python/cache.h"
#include "hosts/python/run.h"

namespace perceptops::python {

/// A whole call in one trip: from an array library's objects to its results. It serves only a valid call that
/// needs no conversion, and leaves the rest, with their error messages, to the long way.
class ShortWay {
 public:
  /// `types` has the library's object for each type's name.
  explicit ShortWay(nb::dict types) : types_(std::move(types)) {}
  ShortWay(const ShortWay&) = delete;
  ShortWay& operator=(const ShortWay&) = delete;
  virtual ~ShortWay() = default;

  /// The outputs, or None. `out` is None or a sequence.
  nb::object run(std::string_view name, const nb::list& arrays, const nb::dict& attributes, nb::handle out,
                 const nb::tuple& batchless, const nb::tuple& squeezed);

 protected:
  struct View {
    Input tensor;  ///< With strides, also where it is dense.
    int device = kCpu;
    bool writable = true;
  };

 private:
  /// All that calls with equal attributes, types, shapes and strides share.
  struct Recipe {
    std::shared_ptr<const BoundOperator> bound;
    Plan plan;
    std::vector<nb::object> outputs;  ///< The arguments for allocate(); null for a counted output.
    nb::object workspace;
  };
  class RecipeAllocator;

  /// Nothing for an array that the library must see itself.
  [[nodiscard]] virtual std::optional<View> view(nb::handle array) const = 0;

  /// Without a workspace; nothing if the library would not allocate on this device.
  [[nodiscard]] virtual std::optional<Context> context_on(int device) const = 0;

  [[nodiscard]] virtual nb::object allocation_arguments(const Shape& shape, nb::handle type) const = 0;
  [[nodiscard]] virtual Allocation allocate(nb::handle arguments, int device) const = 0;

  [[nodiscard]] bool read_inputs(const nb::list& arrays, Request& request) const;
  [[nodiscard]] std::vector<std::optional<Target>> targets_in(nb::handle out, int device) const;
  [[nodiscard]] nb::object arguments_for(const Shape& shape, DType dtype) const;
  [[nodiscard]] std::shared_ptr<const Recipe> make_recipe(std::string_view name, const nb::dict& attributes,
                                                          const Request& request) const;

  nb::dict types_;
  Cache<Recipe> recipes_;  ///< Null for a call that is declined.
};

}  // namespace perceptops::python
