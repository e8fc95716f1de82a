// The link orientation of up*/down* routing (Autonet). A breadth-first search from a root numbers
// the routers; a link to a lower number is an up link, and one to a higher number is a down link.
#ifndef ROUTING_COMMON_UP_DOWN_H
#define ROUTING_COMMON_UP_DOWN_H

#include <desim/fabric.h>

enum { LINK_UP = 1, LINK_DOWN = 2 };

/* Fills `directions`, by link, with a mask of LINK_UP and LINK_DOWN. The up links between routers
 * are acyclic, and so are the down links. Every router reaches the root by up links, and the root
 * reaches every router by down links. Where bidirectional edges do not connect the routers, as on a
 * unidirectional ring, up and down links come from separate searches and a link can be both.
 * Returns whether that was necessary; the two directions then need separate virtual channels. */
bool orient_links(ds_context *ctx, const ds_fabric *fabric, uint8_t *directions);

#endif
