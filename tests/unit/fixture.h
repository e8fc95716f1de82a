/* A simulation that is set up and not run, for tests of code that needs a context or a network. */
#ifndef UNIT_FIXTURE_H
#define UNIT_FIXTURE_H

#include <criterion/criterion.h>
#include <desim/desim.h>
#include <desim/network.h>

struct fixture {
    ds_simulation *simulation;
    ds_context *ctx;
    const ds_network_model *network; /* nullptr unless `components` is given */
};

/* `components` is nullptr, or YAML entries: "topology: {type: ring, ranks: 5}, link: {...}". */
struct fixture create_fixture(const char *components);
void destroy_fixture(struct fixture *fixture);

#define AUTO_FIXTURE [[gnu::cleanup(destroy_fixture)]]

#endif
