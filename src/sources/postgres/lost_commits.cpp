#include "sources/postgres/lost_commits.h"

namespace tidemark::postgres {

void doubt_mirrors(Survey& survey) {
  for (SurveyedTable& table : survey.tables) {
    if (table.gone_at) continue;
    table.drift = worse(table.drift, Drift{.reason = "is on a server that may have been restored",
                                           .removal = Removal::InMirrors,
                                           .only_mirrors = true,
                                           .uncertain = true,
                                           .must_be_checked = true});
  }
}

}  // namespace tidemark::postgres
