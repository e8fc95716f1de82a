module_LTLIBRARIES += modules/command-train.la
modules_command_train_la_SOURCES = \
	plugins/commands/train/config_json.c plugins/commands/train/graph_settings.c \
	plugins/commands/train/huggingface_config.c plugins/commands/train/huggingface_lookup.c \
	plugins/commands/train/model_file.c plugins/commands/train/train.c
modules_command_train_la_LIBADD = plugins/training/libinputs.la $(JANSSON_LIBS)
