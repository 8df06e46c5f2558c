/* The definition that each MCP tool had when it was first seen, or last accepted. Each server has a
 * file in the workspace's state, named by a hash. Writers lock the folder and replace whole files,
 * so readers need no lock. */
#pragma once

#include <sys/stat.h>

#include "broker/workspace.h"
#include "common/messages/mcp.h"
#include "common/text/digest.h"

enum {
    MAX_PINNED_HOSTS = 256,  /* past so many servers, only configured ones are pinned */
    MAX_PINNED_TOOLS = 4096, /* of one server */
    /* Past these, only a definition's hash is kept, and a change cannot be shown. */
    MAX_DEFINITION_BYTES = 256 << 10,
    MAX_SERVER_BYTES = 8 << 20,
};

struct definition {
    const char *hash; /* or "" if there is none */
    struct span text; /* empty if there was no room */
};

struct pin {
    const char *tool; /* a long name is cut short, and ends in a hash */
    struct definition pinned;
    struct definition pending; /* what was seen in its place */
};

/* One server's. All zeroes is empty. */
struct pin_file {
    const char *server;
    VEC(struct pin) pins; /* by name */
    struct arena arena;
};

void pin_file_free(struct pin_file *file);
#define cleanup_pin_file CLEANUP(pin_file_free)

/* Set `workspace`, and zero the rest. */
struct pins {
    const struct workspace *workspace;
    struct cached_pins {
        struct pin_file file;
        const char *path; /* NULL if it is not in use */
        int fd; /* -1 if there is no file. It keeps a new one from getting the same inode */
        struct stat status;
    } cache[16];
    size_t next_to_go;
};

void pins_free(struct pins *pins);
#define cleanup_pins CLEANUP(pins_free)

enum pin_state {
    PIN_FINE, /* also if it has never been seen */
    PIN_CHANGED,
    PIN_NO_ROOM,
};

/* A server's pins as they are now, for one system call if they have not changed. They last until
 * the next call. */
const struct pin_file *pins_of(struct pins *pins, const char *server, struct error *err);
enum pin_state pin_state_of(const struct pin_file *file, const char *tool);

/* Pins the tools that are new, and notes which of the others differ. */
bool pins_see(struct pins *pins, const struct mcp_tools *tools, bool configured,
              struct error *err) MUST_CHECK;

typedef bool pin_visitor(const struct pin_file *file, void *context, struct error *err);
bool pins_each(const struct workspace *workspace, pin_visitor *visit, void *context,
               struct error *err) MUST_CHECK;
/* Pins each definition that is pending in `shown`, unless another has been seen since. */
bool pins_accept(const struct workspace *workspace, const struct pin_file *shown,
                 struct error *err) MUST_CHECK;

/* Where a workspace's are kept. It may not exist yet. */
const char *pins_folder(const struct workspace *workspace, struct arena *arena);
