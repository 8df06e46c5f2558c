/* Any text as /etc/hosts, a project's build files, git's pointer files, an address or an export's
 * settings, and as the output of git, apt or QEMU. The first byte picks the reader. */
#include <sys/socket.h>
#include <sys/wait.h>

#include "broker/audit/export/destination.h"
#include "broker/cli/approve.h"
#include "broker/config/test_command.h"
#include "broker/git/home/query.h"
#include "broker/git/layout.h"
#include "broker/review/git/run.h"
#include "broker/view/hosts.h"
#include "common/clock.h"
#include "shell-shim/exec/repository.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/served.h"
#include "vm/host/console.h"
#include "vm/host/qmp.h"
#include "vm/setup/apt.h"
#include "vm/setup/modules.h"
#include "vm/setup/tool.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__typeof__(tool_run) __wrap_tool_run;
__typeof__(run_git_with) __wrap_run_git_with;
__typeof__(waitpid) __wrap_waitpid;

#define ID "1111111111111111111111111111111111111111"

/* No program is run. */
bool __wrap_tool_run(const struct tool_run *run, struct error *err)
{
    (void)err;
    for (size_t i = 2; string_equal(run->argv[0], "apt-get") && run->argv[i]; i++)
        require(starts_with(run->argv[i], "linux-"));
    return !run->output || serve(run->output);
}

bool __wrap_run_git_with(const struct repository *repository, struct git_run run,
                         const char *const *words, struct error *err)
{
    (void)repository, (void)words, (void)err;
    return !run.output || serve(run.output);
}

pid_t __wrap_waitpid(pid_t pid, int *status, int flags)
{
    (void)flags;
    *status = 0;
    return pid;
}

/* A socket from which it can be read. `*theirs` takes what is written to that. */
static int open_served(int *theirs)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    send(ends[1], served.data, served.size, MSG_DONTWAIT);
    shutdown(*theirs = ends[1], SHUT_WR);
    return ends[0];
}

static void read_hosts(struct arena *arena)
{
    struct endpoint tunnel = {"db.test", 1};
    const struct network_settings network = {.tunnels = {&tunnel, 1}};
    cleanup_buffer struct buffer once = {0}, twice = {0};
    hosts_filter(arena_span(arena, served), &network, &once);
    require(!hosts_filter(buffer_string(&once), &network, &twice) &&
            span_equal(buffer_span(&once), buffer_span(&twice)) &&
            !strstr(buffer_string(&once), " db.test\n"));
}

static void read_address(struct arena *arena)
{
    struct endpoint endpoint, again;
    if (endpoint_parse(served, &endpoint, arena))
        require(endpoint_parse(span_of(endpoint_text(endpoint, 0, arena)), &again, arena) &&
                string_equal(again.host, endpoint.host) && again.port == endpoint.port);
    if (endpoint_parse_pattern(served, &endpoint, arena))
        endpoint_matches(endpoint, (struct endpoint){"db.test", 1});
    approve_parse_time(arena_span(arena, served));
}

static void read_project(struct arena *arena)
{
    const char *root = scratch_folder();
    const char *command = test_command_find(&(struct workspace){root}, arena);
    require(!command || test_command_is_usual(command));
    const char *places[] = {git_folder_of(arena, root), git_common_of(arena, root),
                            git_tree_of(arena, root)};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        require(!places[i] || (places[i][0] == '/' && !strstr(places[i], "/../")));
    const struct image git = {getpid(), .env = (const char *[]){NULL}};
    require(strchr("/", *repository_find(&git, root, NULL, 0, arena)));
}

/* Nothing is sent. */
static void choose_destination(const char *endpoint, const char *header, struct arena *arena)
{
    struct otlp_destination destination;
    struct error err;
    if (destination_choose(&destination,
                           &(struct destination_flags){endpoint, .headers = {&header, 1}}, arena,
                           &err)) {
        VEC_EACH (line, &destination.post.headers)
            require(!strpbrk(*line, "\r\n"));
    }
    destination_free(&destination);
}

static void read_destination(struct arena *arena)
{
    const char *text = arena_span(arena, served);
    choose_destination(text, "", arena);
    choose_destination("https://a.test", text, arena);
    char *variable = arena_printf(arena, "OTEL_EXPORTER_OTLP_HEADERS=%s", text);
    char **usual = environ;
    environ = (char *[]){variable, NULL};
    choose_destination("https://a.test", "", arena);
    environ = usual;
}

static void read_git_changes(struct arena *arena)
{
    const char *folder = scratch_folder();
    struct review_layer layer = {folder, folder};
    const struct review review = {"a", folder, {&layer, 1}};
    struct ref ref = {"refs/heads/a", ID};
    struct move move = {&ref, ""};
    struct staged staged = {"a", "", ""};
    struct repository repository = {&review,
                                    arena,
                                    folder,
                                    "",
                                    folder,
                                    folder,
                                    folder,
                                    folder,
                                    .moves = {&move, 1},
                                    .staged = {&staged, 1}};
    struct error err;
    require(staging_find_uncommitted(&repository, &err) || strstr(err.message, "an entry with"));
    require(log_read(&repository, &(struct workspace){.home = folder}, &err));
    require(repository.hazards.count <= MAX_HAZARDS);
    free(repository.commits.items);
    free(repository.hazards.items);
}

static void read_git_settings(struct arena *arena)
{
    cleanup_fd int theirs = -1;
    struct git_sources global = {arena};
    git_query_collect(&(struct git_query){INT_MAX, open_served(&theirs)}, &global);
    VEC_EACH (setting, &global.values)
        require(!strchr(setting->key, '\n') && strlen(setting->key) < served.size);
    git_sources_free(&global);
}

static void read_apt(struct arena *arena)
{
    struct apt_kernel kernel;
    struct error err;
    cleanup_buffer struct buffer archive = {0};
    require(modules_pack(scratch_folder(), &archive, &err) || *err.message);
    if (apt_find_kernel(&kernel, arena, &err))
        require(apt_download(&kernel, scratch_folder(), &err) || *err.message);
}

static void read_qemu(struct arena *arena)
{
    (void)arena;
    cleanup_fd int theirs = -1;
    cleanup_fd int ours = open_served(&theirs);
    struct vmm vmm = {
        .control = ours, &(struct console){-1}, .deadline = steady_milliseconds() + 9999};
    struct error err;
    require(qmp_run(&vmm, "cont", "", -1, &err) || starts_with(err.message, "QEMU "));
}

/* Each reader's phrases lie between bars. */
static const struct {
    void (*read)(struct arena *);
    const char *phrases;
} readers[] = {
    {read_hosts, "127.0.0.1 |::1 |ff02::1\t|db.test|DB.test.|localhost|\n|\r\n|#"},
    {read_address, "[|]|::|ffff:|127.0.0.1|0x7f|*.|db.test|:443|:65536|15m|99999999999"},
    {read_project, "test:|check::|\n|\r\n|{\"scripts\":{\"test\":\"a\"}}|gitdir: |../|"
                   "[core]\nworktree=|\xEF\xBB\xBF"},
    {read_destination, "https://|a.test|u:p@|?k=v|/v1/logs|Name: |name=|,|%0D|%0A|%00|\r\n"},
    {read_git_changes, ":100644 100755 " ID " " ID " M|/" ID "| " ID "|\n|a|.envrc|.git/|HEAD|"
                       "/config"},
    {read_git_settings, "global|system|local|user.name|\n"},
    {read_apt, "kernel/virtio_mmio.ko\n|Package: a\n|Filename: a\n|Depends: "
               "|linux-image-6|linux-modules-|, | (= 1)|\n"},
    {read_qemu, "{\"return\":{}}\n|{\"error\":{\"desc\":|\"a\"|}}|{\"event\":1}\r\n|\n"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    size_t choice = next_byte(&input) % COUNT_OF(readers);
    cleanup_arena struct arena arena = {0};
    cleanup_vec string_vec phrases = {0};
    for (char *rest = arena_string(&arena, readers[choice].phrases); rest;)
        vec_push(&phrases, strsep(&rest, "|"));
    cleanup_buffer struct buffer text = {0};
    add_phrases(&text, input, phrases.items, phrases.count);
    served = buffer_span(&text);
    readers[choice].read(&arena);
    served = SPAN("");
    return 0;
}
