/* The user's named sessions. Each has a folder, STATE/sessions/NAME, which it keeps locked for as
 * long as it lives. The folder outlasts it for a week if there is something to tell. */
#pragma once

#include "broker/config/json.h"
#include "common/arena.h"
#include "common/buffer.h"

#define REGISTRY_FOLDER "sessions"
#define REGISTRY_SOCKET "api.sock"

/* A session's hold on its name. */
struct registration {
    const char *state_root;
    const char *name;
    const char *socket_path;
    int folder;   /* locked */
    int listener; /* clients queue there from the moment that the name is taken */
};

/* `what` is named as a session is. */
bool registry_check_name_of(const char *what, const char *name, struct error *err) MUST_CHECK;
#define registry_check_name(name, err) registry_check_name_of("session", name, err)

/* Fails with EEXIST if a live session has the name. If `name` is NULL, one is made up that starts
 * like `hint`. */
bool registry_claim(struct registration *claim, const char *state_root, const char *name,
                    const char *hint, struct arena *arena, struct error *err) MUST_CHECK;
/* Once the session is ready, and after a change: what registry_list is to say of it. */
bool registry_publish(const struct registration *claim, json_t *info, struct error *err) MUST_CHECK;
/* For what the session reports. It appends. */
int registry_open_log(const struct registration *claim, struct error *err);
/* `failure` is why the session ended, or NULL if it was meant to. */
void registry_release(struct registration *claim, const char *failure);

/* Returns a blocking socket. Fails with ENOENT if no such session runs, and says what became of
 * it. */
int registry_connect(const char *state_root, const char *name, struct error *err);

/* An array, by name, of what each session has published. That also has `state`
 * (starting, running, stopped, failed or killed), `log` (a path, or null) and `error`. */
json_t *registry_list(const char *state_root, struct error *err);
/* One of those entries, or NULL. */
json_t *registry_find(const char *state_root, const char *name);
bool registry_entry_is_alive(json_t *entry);
/* Says what became of a session that takes no connections. */
void registry_explain_end(json_t *entry, struct error *err);
/* Waits for a session that has closed its socket to end. Returns false if there is none. */
bool registry_await_end(const char *state_root, const char *name);
/* Forgets a session that has ended, and adds what it had reported to `log`. Returns its entry as in
 * registry_list, or NULL if there is none or it still runs. */
json_t *registry_collect(const char *state_root, const char *name, struct buffer *log);
