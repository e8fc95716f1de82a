/* Layouts of nodes in the plane, and the link lengths that follow from them. */
#include "grid_builder.h"

#include <math.h>

void lay_out_row(ds_fabric *fabric, uint32_t first, uint32_t count, float width, float y)
{
    for (uint32_t i = 0; i < count; i++) {
        fabric->nodes[first + i].x = ((float)i + 0.5F) * width / (float)count - 0.5F;
        fabric->nodes[first + i].y = y;
    }
}

void lay_out_tier(ds_fabric *fabric, uint32_t first, uint32_t count, uint32_t tier)
{
    float width = (float)fabric->ranks;

    lay_out_row(fabric, first, count, width, -(float)tier * fmaxf(1, width / 8));
}

void lay_out_circle(ds_fabric *fabric, uint32_t first, uint32_t count)
{
    double radius = fmax(1, count / (2 * M_PI));

    for (uint32_t i = 0; i < count; i++) {
        fabric->nodes[first + i].x = (float)(radius * sin(2 * M_PI * i / count));
        fabric->nodes[first + i].y = (float)(-radius * cos(2 * M_PI * i / count));
    }
}

void set_link_lengths(ds_fabric *fabric, double pitch_m)
{
    for (size_t i = 0; pitch_m > 0 && i < fabric->links.count; i++) {
        ds_link *link = &fabric->links.items[i];
        const ds_node *src = &fabric->nodes[link->src];
        const ds_node *dst = &fabric->nodes[link->dst];

        link->length_m = pitch_m * hypotf(src->x - dst->x, src->y - dst->y);
    }
}
