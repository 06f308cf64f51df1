#include "hosts/python/attributes.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "core/errors.h"

namespace perceptops::python {
namespace {

/// Past this depth an attribute is taken for a list that holds itself.
constexpr int kMaxNesting = 4;

bool append_number(nb::handle value, AttributeValue& numbers) {
  const double number =
      PyLong_Check(value.ptr()) != 0 ? PyLong_AsDouble(value.ptr()) : PyFloat_AsDouble(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    return false;
  }
  numbers.push_back(number);
  return true;
}

/// False unless the value is a number, or sequences of numbers.
bool append_numbers(nb::handle value, AttributeValue& numbers, int depth = 0) {
  if (nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value) || depth > kMaxNesting) return false;
  const bool is_plain = PyFloat_CheckExact(value.ptr()) != 0 || PyLong_Check(value.ptr()) != 0;
  if (is_plain || PySequence_Check(value.ptr()) == 0) return append_number(value, numbers);
  if (PySequence_Size(value.ptr()) < 0) {  // An array of no dimensions claims to be a sequence.
    PyErr_Clear();
    return append_number(value, numbers);
  }
  bool valid = true;
  for (const nb::handle item : nb::tuple(value)) valid = valid && append_numbers(item, numbers, depth + 1);
  return valid;
}

AttributeValue value_of(const Operator& op, std::string_view name, nb::handle given) {
  const auto spec = std::ranges::find(op.attributes, name, &AttributeSpec::name);
  if (spec != op.attributes.end() && spec->kind == AttributeKind::kChoice) {
    const auto choice = std::ranges::find(
        spec->choices, nb::isinstance<nb::str>(given) ? nb::cast<std::string_view>(given) : "");
    if (choice != spec->choices.end()) return {static_cast<double>(choice - spec->choices.begin())};
    throw ArgumentError(
        op.name, name, text("expected one of ", list_text(spec->choices), ", got ", nb::repr(given).c_str()));
  }
  AttributeValue numbers;
  if (append_numbers(given, numbers)) return numbers;
  throw nb::type_error(
      text(op.name, ": ", name, ": expected a number or numbers, got ", nb::repr(given).c_str()).c_str());
}

}  // namespace

bool add_to_key(Key& key, std::string_view name, const nb::dict& attributes) {
  key.add_all(name);
  key.add(attributes.size());
  AttributeValue numbers;
  for (const auto& [attribute, value] : attributes) {
    key.add_all(nb::cast<std::string_view>(attribute));
    const bool is_name = nb::isinstance<nb::str>(value);
    key.add(is_name);
    numbers.clear();
    if (is_name) {
      key.add_all(nb::cast<std::string_view>(value));
    } else if (append_numbers(value, numbers)) {
      key.add_all(numbers);
    } else {
      return false;
    }
  }
  return true;
}

std::shared_ptr<const BoundOperator> bind_operator(std::string_view name, const nb::dict& attributes) {
  const auto bind = [&] {
    const Operator& op = find_operator(name);
    Attributes values;
    for (const auto& [key, value] : attributes) {
      const auto attribute = nb::cast<std::string_view>(key);
      values.emplace(attribute, value_of(op, attribute, value));
    }
    return op.bind(values);
  };
  static Cache<BoundOperator> cache;
  Key key;
  return add_to_key(key, name, attributes) ? cache.find_or_make(key, bind) : bind();
}

nb::object value_to_python(const AttributeSpec& spec, const AttributeValue& value) {
  const auto one = [&](double number) -> nb::object {
    if (spec.kind == AttributeKind::kChoice) return to_str(spec.choices[static_cast<std::size_t>(number)]);
    if (spec.kind == AttributeKind::kFlag) return nb::bool_(number != 0);
    if (spec.kind == AttributeKind::kInt32) return nb::int_(static_cast<std::int32_t>(number));
    return nb::float_(number);
  };
  return spec.length == 1 ? one(value.front()) : nb::list(nb::handle(to_tuple(value, one)));
}

}  // namespace perceptops::python
