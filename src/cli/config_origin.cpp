#include "cli/config_origin.h"

#include "cli/config_reader.h"
#include "cli/pipeline_home.h"

namespace tidemark {
namespace {

Setting with_sinks_of(const Setting& fresh, const std::vector<std::string>& names, Setting old) {
  const Setting& offered = *fresh.find("sinks");
  const Setting& running = *old.find("sinks");
  Setting::Section sinks{running.members()};
  for (const std::string& name : names) {
    const auto place = std::ranges::find(sinks.members, name, &Setting::key);
    const Setting* const section = offered.find(name);
    if (section == nullptr && running.find(name) == nullptr)
      throw UsageError{fmt::format("the config has no sink named {}", name), "correct the name"};
    if (place == sinks.members.end()) {
      if (section != nullptr) sinks.members.push_back(*section);
    } else if (section != nullptr) {
      *place = *section;
    } else {
      sinks.members.erase(place);
    }
  }
  if (sinks.members.empty()) throw UsageError{"that would leave no sink", "reload without --sink"};
  old.set("sinks", "--sink", std::move(sinks));
  return old;
}

void require_no_restart(const Setting& old, const Setting& fresh, const Config& now) {
  const Config then = read_config(old);
  const auto differs = [&](std::string_view key) {
    const auto digest_in = [key](const Setting& root) {
      return root.find(key) == nullptr ? "" : root.find(key)->digest();
    };
    return digest_in(old) != digest_in(fresh);
  };
  const auto address = [](const Config& config) {
    return config.api.listen ? config.api.listen->text() : "";
  };
  const auto state_url = [](const Config& config) {
    return config.state_table ? config.state_table->endpoint.url : "";
  };
  for (const auto& [name, has_changed] :
       {std::pair{"name", then.name != now.name},
        {"state_dir", then.state_dir != now.state_dir},
        {"[state]", differs("state")},
        {"the url of the source that holds the state", state_url(then) != state_url(now)},
        {"slot", then.source.slot != now.source.slot},
        {"listen", address(then) != address(now)},
        {"cert_file under [api]", then.api.cert_file != now.api.cert_file},
        {"key_file under [api]", then.api.key_file != now.api.key_file},
        {"dir under [journal]", then.journal.dir != now.journal.dir},
        {"[verify]", differs("verify")},
        {"[log]", differs("log")}}) {
    if (has_changed) {
      throw UsageError{fmt::format("{} has changed, which needs a restart", name),
                       "change it back, or restart the pipeline"};
    }
  }
}

}  // namespace

Config CommandLineOrigin::read_again(const std::vector<std::string>& sinks) {
  Setting fresh = gather_settings(flags_);
  keep_found_state_dir(running_, fresh);
  offered_ = sinks.empty() ? std::move(fresh) : with_sinks_of(fresh, sinks, running_);
  read_log_options(offered_);
  Config config = read_config(offered_);
  require_no_restart(running_, offered_, config);
  return config;
}

}  // namespace tidemark
