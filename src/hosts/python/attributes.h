#pragma once

#include "core/operator.h"
#include "hosts/python/bindings.h"
#include "hosts/python/cache.h"

// An operator's attributes as Python gives them: numbers, sequences of numbers, and names of choices.
namespace perceptops::python {

/// False if a value is none of those.
bool add_to_key(Key& key, std::string_view name, const nb::dict& attributes);

/// Equal values are bound once.
std::shared_ptr<const BoundOperator> bind_operator(std::string_view name, const nb::dict& attributes);

nb::object value_to_python(const AttributeSpec& spec, const AttributeValue& value);

}  // namespace perceptops::python
