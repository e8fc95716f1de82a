/* A router that was built with another version of flits.h. */
#include <desim/flits.h>

static bool stale_step_routers(void *)
{
    return false;
}

static const ds_router_calls calls = {.flits_abi = 0, .step_routers = stale_step_routers};
static const ds_offer offers[] = {DS_OFFER("router", calls), DS_END};

DS_PLUGIN(router, stale, ds_stateless, .offers = offers, .is_hardware = true);
