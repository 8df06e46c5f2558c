/* Where each kind of project gets its packages from. Each table ends with an empty entry. */
#pragma once

#include "broker/init/needs.h"

/* Files of the project that name registries or packages by URL. */
struct url_files {
    const char *files; /* a pattern, with braces */
    struct url_context context;
    enum use use;
};

/* A setting of the user's own, which the sandbox does not see. */
struct mirror {
    const char *variable; /* that carries it in; NULL if none can */
    const char *alias;    /* another name for that, or NULL */
    const char *files;    /* between spaces, the one that counts first. "~/.config" is XDG's */
    struct url_context context;
    const char *overridden_in; /* a project's file whose same setting wins over those, or NULL */
};

struct ecosystem {
    const char *name;
    const char *manifests; /* a pattern; if no file matches, nothing else applies */
    const char *usual;     /* URLs, between spaces */
    enum use use;          /* of those, and of mirrors */
    const struct url_files *url_files;
    const struct mirror *mirrors;
};

extern const struct ecosystem ecosystems[];
