#pragma once

#include "api/replies.h"
#include "config/config.h"

namespace tidemark::api {

// Access checks for requests that came over TCP. Each throws a Refusal.

// Guards against cross-site requests and DNS rebinding: a browser reaches loopback on behalf of any
// site, even under that site's own name.
void refuse_other_sites(const ApiConfig& config, const ServerRequest& request);
void require_token(const ApiConfig& config, const ServerRequest& request);
// Without a token, any user of this machine could steer the pipeline.
void require_token_for_change(const ApiConfig& config, const ServerRequest& request);

}  // namespace tidemark::api
