#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/event.h"
#include "sinks/postgres/schema/layout.h"

namespace tidemark::replica {

// One writer's record of one table that it writes. A stored format: see docs/reference/postgres.md.
struct Claim {
  // While a load is all that the writer has put in the table: the transactions that wrote its rows,
  // which each row has as its xmin. The count guards against an id that has wrapped around.
  struct Load {
    std::vector<Xid> xids;
    std::uint64_t rows = 0;

    friend bool operator==(const Load&, const Load&) = default;
  };

  Oid oid = 0;
  // The progress table's own OID. With another, the whole database was restored from a dump.
  Oid home = 0;
  // When the table was claimed, in microseconds by the destination's clock, and whether it then
  // held rows.
  std::uint64_t since = 0;
  bool held_rows = false;
  std::optional<Position> mark;
  std::optional<Load> load;
  std::optional<Layout> layout;

  friend bool operator==(const Claim&, const Claim&) = default;
};

// By the table's name.
using Claims = std::map<std::string, Claim>;

// A writer in the register, which is the comment on a progress table. Unlike the table's rows, it
// outlasts `tidemark drop`, and every role can read it.
struct Registration {
  Claims claims;
  // As Claim::since.
  std::optional<std::uint64_t> dropped_at;

  friend bool operator==(const Registration&, const Registration&) = default;
};
using Register = std::map<std::string, Registration>;

std::string claims_text(const Claims& claims);
std::string register_text(const Register& writers);
// Both return nothing for text that is not in the stored format.
std::optional<Claims> parse_claims(std::string_view text);
std::optional<Register> parse_register(std::string_view text);

}  // namespace tidemark::replica
