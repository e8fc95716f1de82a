/* Plugins compile in the sizes of these structs, so the sizes must not change within one DS_ABI.
 * A new member takes its space from `reserved`; see docs/plugins.md. */
#include <criterion/criterion.h>
#include <desim/accelerator.h>
#include <desim/bound.h>
#include <desim/capacity.h>
#include <desim/command.h>
#include <desim/device.h>
#include <desim/file.h>
#include <desim/layer.h>
#include <desim/memory.h>
#include <desim/operator.h>
#include <desim/stages.h>
#include <desim/tasks.h>
#include <desim/trees.h>

#define SIZE(type, expected) {#type, sizeof(type), expected}

Test(abi, structs_keep_their_sizes)
{
    static const struct {
        const char *name;
        size_t actual, expected;
    } sizes[] = {
        SIZE(ds_invocation, 224),
        SIZE(ds_options, 112),
        SIZE(ds_error, 4100),
        SIZE(ds_field, 144),
        SIZE(ds_hint, 96),
        SIZE(ds_file_content, 24),
        SIZE(ds_event, 32),
        SIZE(ds_port, 40),
        SIZE(ds_offer, 24),
        SIZE(ds_reply, 16),
        SIZE(ds_random, 8),
        SIZE(ds_server, 16),
        SIZE(ds_shown, 48),
        SIZE(ds_work, 40),
        SIZE(ds_tunable, 32),
        SIZE(ds_algorithm_traits, 176),
        SIZE(ds_bound, 16),
        SIZE(ds_arc, 32),
        SIZE(ds_capacity, 112),
        SIZE(ds_search, 72),
        SIZE(ds_bottleneck, 48),
        SIZE(ds_collective, 144),
        SIZE(ds_roofline, 192),
        SIZE(ds_node, 32),
        SIZE(ds_link, 80),
        SIZE(ds_axis, 16),
        SIZE(ds_grid, 408),
        SIZE(ds_guide_step, 12),
        SIZE(ds_guide, 24),
        SIZE(ds_fabric, 800),
        SIZE(ds_adjacency, 16),
        SIZE(ds_slide, 20),
        SIZE(ds_layer, 96),
        SIZE(ds_layer_pass, 32),
        SIZE(ds_product, 24),
        SIZE(ds_memory_request, 24),
        SIZE(ds_memory_map, 40),
        SIZE(ds_link_usage, 8),
        SIZE(ds_node_usage, 8),
        SIZE(ds_message_statistics, 24),
        SIZE(ds_message, 88),
        SIZE(ds_network_model, 1272),
        SIZE(ds_channel_dependency, 24),
        SIZE(ds_activity, 96),
        SIZE(ds_operator, 64),
        SIZE(ds_router_delay, 24),
        SIZE(ds_route, 12),
        SIZE(ds_hop, 24),
        SIZE(ds_routing_traits, 32),
        SIZE(ds_rotation, 32),
        SIZE(ds_queued, 20),
        SIZE(ds_layout, 16),
        SIZE(ds_step, 48),
        SIZE(ds_block, 64),
        SIZE(ds_order, 8),
        SIZE(ds_piece, 16),
        SIZE(ds_levels, 120),
        SIZE(ds_stage, 32),
        SIZE(ds_task, 96),
        SIZE(ds_group, 32),
        SIZE(ds_rank_account, 456),
        SIZE(ds_branch, 20),
        SIZE(ds_tree, 72),
        SIZE(ds_tree_options, 24),
    };

    cr_assert_eq(DS_ABI, 3);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        cr_expect_eq(sizes[i].actual, sizes[i].expected, "%s", sizes[i].name);
    }
}
