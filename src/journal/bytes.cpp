#include "journal/bytes.h"

namespace tidemark::journal {

void throw_malformed(const char* what) {
  throw JournalDamaged{std::string{"a stored record is malformed: "} + what};
}

}  // namespace tidemark::journal
