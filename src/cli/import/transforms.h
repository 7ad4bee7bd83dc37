#pragma once

#include <string>
#include <vector>

#include "cli/import/translation.h"

namespace tidemark::importing {

// A connector's chain of transforms, in order. Each becomes a shape rule, a reroute or an edit.
// One that may hide something and cannot be translated, or that is not known, fails the import:
// leaving it out would publish what it held back.
class TransformChain {
 public:
  // Construct this before the topic and naming properties are taken.
  TransformChain(Translation& from, std::string topic_prefix);

  // One of these for each transform, in order. `at` is "transforms.NAME.". All throw UsageError.
  void unwrap(const std::string& at);
  // Gives the tables that the router's predicate picks. Empty means all.
  std::vector<std::string> route_outbox(const std::string& at);
  void other(const std::string& at, const std::string& type);
  void finish() const;

 private:
  // Returns false if the transform has no equivalent.
  bool translate(const std::string& at, std::string_view name, bool is_of_key);
  void refuse_hiding_in_key(const std::string& at) const;
  void mask_fields(const std::string& at);
  void replace_fields(const std::string& at);
  void rename_fields(const std::string& at, bool is_of_key);
  void insert_fields(const std::string& at, bool is_of_key);
  void extract_field(const std::string& at, bool is_of_key);
  void reroute(const std::string& at, bool is_logical);
  Section& add_edit(const std::string& at, bool is_of_key);
  std::vector<std::string> take_fields(const std::string& at, const std::string& option);
  [[nodiscard]] std::string hidden_column(const std::string& at, const std::string& field) const;
  Section& add_rule(const std::string& at);
  std::vector<std::string> take_predicate(const std::string& at, bool widens);

  Translation& from_;
  std::string prefix_;
  std::string field_names_;
  bool topics_name_tables_;
  bool is_unwrapped_ = false;
  bool fields_are_columns_ = true;
  std::vector<std::string> renamed_;
  std::vector<std::string> key_fields_;
  // The transform that last did each, if any.
  std::string edited_;
  std::string hid_fields_;
  std::string routed_outbox_;
  // By transform, what its predicate picks.
  std::map<std::string, std::vector<std::string>> edited_tables_;
  // The edits that insert the topic's name as it is so far.
  std::vector<Section*> topic_fields_;
};

// Throws UsageError for any other property that may hide data, and that has no equivalent.
void refuse_hiding_properties(const Translation& from);

}  // namespace tidemark::importing
