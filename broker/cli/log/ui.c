/* `weir log ui`: starts the page's server. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "broker/audit/finder.h"
#include "broker/audit/ui/server.h"
#include "broker/cli/log/log.h"
#include "common/file.h"
#include "common/process.h"

struct ui_options {
    struct log_source source;
    const char *port;
    bool opens;
    bool is_read_only;
};

static bool parse_port(const char *text, int *port, struct error *err)
{
    int64_t number = 0;
    if (text && (!span_to_number(span_of(text), 10, &number) || number > UINT16_MAX))
        return fail(err, "--port takes a number up to %d", UINT16_MAX);
    *port = (int)number;
    return true;
}

static bool check_history(const char *path, struct error *err)
{
    cleanup_finder struct finder finder = {0};
    return finder_open(&finder, path, err);
}

/* A worker inherits the mask, so Ctrl-C leaves it to the server. */
static int catch_stops(struct error *err)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    int fd = sigprocmask(SIG_BLOCK, &stops, NULL) < 0 ? -1 : signalfd(-1, &stops, SFD_CLOEXEC);
    if (fd < 0)
        error_set_errno(err, "cannot wait for signals");
    return fd;
}

/* The shell finds the program on PATH, and says so if there is none. */
static void open_browser(struct door *door, struct arena *arena)
{
    char *address = arena_printf(arena, "http://127.0.0.1:%d/open/%s", door->port, door->ticket);
    char *argv[] = {"sh", "-c", "xdg-open \"$1\" </dev/null >&2 &", "weir", address, NULL};
    pid_t shell;
    door_offer_ticket(door);
    int failure =
        spawn_with_default_signals(&shell, "/bin/sh", NULL, POSIX_SPAWN_SETSID, argv, environ);
    if (failure)
        report("cannot open a browser: %s", strerror(failure));
    else
        waitpid(shell, NULL, 0);
}

static bool serve(struct site *site, int port, bool opens, struct arena *arena, struct error *err)
{
    /* The token is then in no core dump, and the user's other programs cannot read it here. */
    prctl(PR_SET_DUMPABLE, 0);
    cleanup_fd int listener = ui_listen(&port, err);
    cleanup_fd int stop = listener < 0 ? -1 : catch_stops(err);
    if (stop < 0 || !door_make(&site->door, port, err) ||
        !page_assemble(&site->page, PAGE_SERVED, err))
        return false;
    const char *line =
        arena_printf(arena, "http://127.0.0.1:%d/#token=%s\n", port, site->door.token);
    if (!fd_write_all(STDOUT_FILENO, span_of(line), err))
        return fail_within(err, "cannot print the address");
    if (isatty(STDERR_FILENO))
        report("open that address, and keep it to yourself. Ctrl-C stops the page");
    if (opens)
        open_browser(&site->door, arena);
    return ui_serve(site, listener, stop, err);
}

int cli_log_ui(char **argv, struct arena *arena, struct error *err)
{
    struct ui_options options = {0};
    const struct cli_option table[] = {
        {"port", "PORT", "The port on 127.0.0.1 (default: a free one)", &options.port},
        {"open", NULL, "Open the page in your browser", .flag = &options.opens},
        {"read-only", NULL, "Take no answers to prompts", .flag = &options.is_read_only},
        {0}};
    const struct cli_syntax syntax = {
        "weir log ui [options]",
        "Serves a live page of the history to this machine's browser, and prints its address.",
        cli_join_options(log_source_options(&options.source, arena), table, arena)};
    struct string_list operands;
    int port;
    if (!cli_parse(&syntax, argv, &operands, arena, err) || !parse_port(options.port, &port, err))
        return -1;
    struct site site = {{log_source_path(&options.source, arena, err), options.is_read_only}};
    bool served = site.history.path && check_history(site.history.path, err) &&
                  serve(&site, port, options.opens, arena, err);
    page_parts_free(&site.page);
    return served ? 0 : -1;
}
