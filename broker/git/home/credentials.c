#include "broker/git/home/credentials.h"

#include <ctype.h>

#include "common/text/text.h"

/* Git's own URL patterns cannot say "any port" or "any depth", so the helper matches the host. It
 * uses only the shell's built-in commands, and is silent about any other host. */
#define HELPER_START                                                        \
    "!weir_placeholder() { test \"$1\" = get || return 0; p= h= u=; "       \
    "while IFS== read -r k v; do case $k in protocol) p=$v;; host) h=$v;; " \
    "username) u=$v;; esac; done; test \"$p\" = https || return 0; "        \
    "case $h in *:*[0-9]) ;; *) h=$h:443;; esac; case $h in "
#define HELPER_END                                                                        \
    "*) return 0;; esac; printf 'username=%s\\npassword=%s\\n' \"${u:-x-access-token}\" " \
    "\"$w\"; }; weir_placeholder"

/* A shell pattern for "host:port". Git leaves the host in the case that the URL has. */
static void add_pattern(struct buffer *out, struct endpoint pattern)
{
    bool is_ipv6 = strchr(pattern.host, ':');
    buffer_add_string(out, is_ipv6 ? "\\[" : "");
    for (const char *c = pattern.host; *c; c++) {
        if (islower((unsigned char)*c))
            buffer_printf(out, "[%c%c]", *c, toupper((unsigned char)*c));
        else
            buffer_add_char(out, *c);
    }
    buffer_add_string(out, is_ipv6 ? "\\]" : "");
    if (pattern.port)
        buffer_printf(out, ":%d", pattern.port);
    else
        buffer_add_string(out, ":*");
}

const char *git_credential_helper(const struct network_settings *network, struct arena *arena)
{
    cleanup_buffer struct buffer cases = {0};
    VEC_EACH (secret, &network->secrets) {
        if (secret->aws || !(network->own_secrets >> (secret - network->secrets.items) & 1))
            continue;
        VEC_EACH (host, &secret->hosts) {
            add_pattern(&cases, *host);
            buffer_add_string(&cases, ") w=");
            text_add_shell_word(&cases, secret->placeholder);
            buffer_add_string(&cases, ";; ");
        }
    }
    return cases.size ? arena_printf(arena, "%s%s%s", HELPER_START, cases.data, HELPER_END) : NULL;
}
