libdesim_sdk_la_SOURCES += \
	plugins/sdk/fabric/adjacency.c plugins/sdk/fabric/bisection.c plugins/sdk/fabric/deadlock.c \
	plugins/sdk/fabric/fabric.c plugins/sdk/fabric/group_by.c plugins/sdk/fabric/link_parameters.c \
	plugins/sdk/fabric/metrics.c plugins/sdk/fabric/network_model.c plugins/sdk/fabric/observer.c \
	plugins/sdk/fabric/path_selection.c plugins/sdk/fabric/routing_reachability.c
