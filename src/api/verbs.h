#pragma once

#include <list>
#include <mutex>
#include <set>
#include <thread>

#include "api/client.h"
#include "api/replies.h"
#include "api/table_verbs.h"
#include "engine/verbs/reload.h"
#include "engine/verbs/verb.h"

// Both ends of the routes /v1/pause, /v1/resume and so on.
namespace tidemark::api {

// Whether that route changes the pipeline, or makes work for it.
bool is_verb_route(std::string_view path);
// `since` and `from` are as the user wrote them. Throws UsageError.
VerbRequest make_request(Verb verb, std::vector<std::string> sinks,
                         const std::optional<std::string>& since,
                         const std::optional<std::string>& from);
// Returns when the running pipeline has carried the request out. Throws as Client::ask().
VerbReport ask_for_verb(Client& pipeline, const VerbRequest& request);

// Carries verbs out, each on a thread of its own, since they wait for sinks and for the source.
// Safe from any thread.
class Verbs {
 public:
  // `origin` is null if the config cannot be read again. `stop` cuts every verb short.
  Verbs(Control& control, Monitor& monitor, ConfigOrigin* origin, std::stop_token stop)
      : control_{control}, monitor_{monitor}, origin_{origin}, stop_{std::move(stop)} {}

  // Starts the verb that the request asks for. Its path must satisfy is_verb_route().
  PendingReply answer(const ServerRequest& request);

 private:
  struct Worker {
    std::shared_future<std::string> outcome;
    std::jthread thread;
  };

  VerbWork work_for(const ServerRequest& request);
  VerbReport carry_out(const VerbRequest& request, const EngineLink& link);
  // Runs `work`, or throws StopError if other work named `what` is under way.
  void alone(const std::string& what, const std::function<void()>& work);

  Control& control_;
  Monitor& monitor_;
  ConfigOrigin* origin_;
  std::stop_token stop_;
  std::mutex reload_mutex_;
  std::mutex mutex_;
  std::set<std::string> under_way_;
  std::list<Worker> workers_;
};

}  // namespace tidemark::api
