/* Names the user's plugin that crashes, calls exit() or is interrupted.
 *
 * The plugin is found on the call stack, so a normal run has no overhead. The handlers call
 * functions that are not async-signal-safe, after Ctrl-C only if such a plugin is loaded; the
 * process is ending, and an alarm bounds any deadlock. */
#include "cli.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FRAME_COUNT = 128, HANDLER_TIMEOUT_S = 5, HANDLER_STACK_BYTES = 1 << 18 };

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

/* Signal handlers take no argument for their state. */
static struct {
    pid_t process_id; /* a forked worker reports through its parent */
    struct sigaction previous_actions[G_N_ELEMENTS(crash_signals)];
    char stack[HANDLER_STACK_BYTES]; /* the plugin may have overflowed the normal one */
} handlers;

/* Libraries have a version after ".so", and bundled plugins are in a directory named desim. */
static int is_user_module(struct dl_phdr_info *module, size_t, void *)
{
    static const char directory[] = "/desim/";
    const char *path = module->dlpi_name;
    const char *slash = strrchr(path, '/');
    size_t length = strlen(directory);
    bool is_bundled = slash && (size_t)(slash + 1 - path) >= length &&
                      strncmp(slash + 1 - length, directory, length) == 0;

    return !is_bundled && g_str_has_suffix(path, ".so");
}

/* Returns "KIND/NAME (PATH)" if `address` is in a plugin that desim does not ship. */
static char *describe_user_plugin(void *address)
{
    Dl_info module;
    void *handle =
        dladdr(address, &module) ? dlopen(module.dli_fname, RTLD_NOW | RTLD_NOLOAD) : nullptr;
    const ds_plugin *const *entry = handle ? dlsym(handle, "ds_plugin_entry") : nullptr;

    if (!entry) {
        return nullptr;
    }
    g_autofree char *type = g_strconcat((*entry)->kind, "/", (*entry)->name, nullptr);
    g_strdelimit(type, "_", '-');
    return ds_is_bundled_type(type) ? nullptr : g_strdup_printf("%s (%s)", type, module.dli_fname);
}

static bool report_running_plugin(const char *event)
{
    void *frames[MAX_FRAME_COUNT];
    g_autofree char *plugin = nullptr;

    if (getpid() != handlers.process_id) {
        return false;
    }
    alarm(HANDLER_TIMEOUT_S);
    int frame_count = backtrace(frames, MAX_FRAME_COUNT);
    for (int i = 0; i < frame_count && !plugin; i++) {
        plugin = describe_user_plugin(frames[i]);
    }
    alarm(0);
    if (plugin) {
        dprintf(STDERR_FILENO, "desim: the plugin %s %s\n", plugin, event);
    }
    return plugin != nullptr;
}

void report_interrupted_plugin(void)
{
    if (dl_iterate_phdr(is_user_module, nullptr)) {
        report_running_plugin("was running");
    }
}

static void handle_crash(int number)
{
    char event[64];

    g_snprintf(event, sizeof event, "crashed with SIG%s", sigabbrev_np(number));
    if (report_running_plugin(event)) {
        _exit(DS_FAILED);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(crash_signals); i++) {
        sigaction(crash_signals[i], &handlers.previous_actions[i], nullptr);
    }
    raise(number);
}

static void handle_exit(void)
{
    if (report_running_plugin("called exit(); a plugin must return ds_fail() instead")) {
        _exit(DS_FAILED);
    }
}

void install_plugin_fault_handlers(void)
{
    struct sigaction action = {.sa_handler = handle_crash, .sa_flags = SA_ONSTACK};

    handlers.process_id = getpid();
    sigaltstack(&(stack_t){.ss_sp = handlers.stack, .ss_size = sizeof handlers.stack}, nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(crash_signals); i++) {
        sigaction(crash_signals[i], &action, &handlers.previous_actions[i]);
    }
    atexit(handle_exit);
}

void disable_plugin_fault_reports(void)
{
    handlers.process_id = 0;
}
