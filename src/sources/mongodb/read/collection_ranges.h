#pragma once

#include "sources/mongodb/catalog/mongo_survey.h"
#include "sources/ranges/ranged_snapshot.h"

namespace tidemark::mongodb {

std::unique_ptr<RangeSource> make_collection_ranges(std::shared_ptr<const MongoSurvey> survey);

}  // namespace tidemark::mongodb
