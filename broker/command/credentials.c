#include "broker/command/credentials.h"

#include <ctype.h>
#include <strings.h>

#include "common/text/tokens.h"

enum {
    SHORTEST_RANDOM = 20,
    SHORTEST_PASSWORD = 10,
};

/* These may end a longer word, as in PGPASSWORD, and have separators inside, as in api_key. */
static const char *const secret_endings[] = {
    "token",         "secret",     "password",     "passwd",     "passphrase",    "apikey",
    "accesskey",     "secretkey",  "privatekey",   "accountkey", "secretkeybase", "authorization",
    "cookie",        "sshpass",    "secretstring", "storepass",  "keypass",       "subscriptionkey",
    "encryptionkey", "signingkey", "masterkey",    "jsessionid",
};
/* What stands under these is a credential only if it looks random. */
static const char *const doubtful_endings[] = {
    "credential", "credentials", "tokens", "secrets", "apikeys",
};
/* Whole names, without their separators, that mark a place in a list or in some work. */
static const char *const bookmarks[] = {
    "pagetoken",     "nextpagetoken",   "prevpagetoken",     "previouspagetoken",     "nexttoken",
    "startingtoken", "paginationtoken", "continuationtoken", "nextcontinuationtoken", "synctoken",
    "nextsynctoken", "skiptoken",       "progresstoken",     "idempotencytoken",
};
/* These must be a word of their own. */
static const char *const secret_words[] = {"pass", "pwd", "pat", "auth", "otp"};
static const char *const query_names[] = {
    "key", "sig", "signature", "jwt", "x-amz-signature", "x-amz-credential", "x-goog-signature"};
static const char *const header_endings[] = {"authorization", "apikey", "privatetoken", "jobtoken",
                                             "subscriptionkey"};
/* Options such as --no-password are switches. */
static const char *const switch_prefixes[] = {"--no-", "--with-", "--ask-", "--use-", "--show-"};
static const char *const settings[] = {"true", "false", "yes", "no", "none", "null", "0", "1", "-"};

static const struct secret_option secret_options[] = {
    {"7z", "-p", WHOLE_SECRET, .only_attached = true},
    {"curl", "-b", COOKIES},
    {"curl", "-u", USER_AND_SECRET},
    {"curl", "--user", USER_AND_SECRET},
    {"curl", "-U", USER_AND_SECRET},
    {"curl", "--proxy-user", USER_AND_SECRET},
    {"curl", "--oauth2-bearer", WHOLE_SECRET},
    {"http", "-a", USER_AND_SECRET},
    {"ldapmodify", "-w", WHOLE_SECRET},
    {"ldapsearch", "-w", WHOLE_SECRET},
    {"login", "-p", WHOLE_SECRET}, /* of docker, podman, helm, az and others */
    {"mariadb", "-p", WHOLE_SECRET, .only_attached = true},
    {"mongodump", "-p", WHOLE_SECRET},
    {"mongosh", "-p", WHOLE_SECRET},
    {"mysql", "-p", WHOLE_SECRET, .only_attached = true},
    {"mysqladmin", "-p", WHOLE_SECRET, .only_attached = true},
    {"mysqldump", "-p", WHOLE_SECRET, .only_attached = true},
    {"redis-cli", "-a", WHOLE_SECRET},
    {"scp", "-p", NOT_SECRET},      /* for after sshpass */
    {"secret", "-b", WHOLE_SECRET}, /* of gh */
    {"secret", "--body", WHOLE_SECRET},
    {"sqlcmd", "-P", WHOLE_SECRET},
    {"ssh", "-p", NOT_SECRET},
    {"sshpass", "-p", WHOLE_SECRET},
    {"twine", "-p", WHOLE_SECRET},
    {"unzip", "-P", WHOLE_SECRET},
    {"zip", "-P", WHOLE_SECRET},
    {NULL},
};

static bool is_among(struct span text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (span_is_in_any_case(text, words[i]))
            return true;
    return false;
}

static bool has_prefix(struct span text, const char *prefix)
{
    return text.size >= strlen(prefix) && starts_with(text.data, prefix);
}

static bool is_separator(char c)
{
    return c == '-' || c == '_' || c == '.';
}

static bool has_ending(struct span name, const char *ending)
{
    size_t left = strlen(ending);
    for (size_t i = name.size; i && left; i--)
        if (tolower((unsigned char)name.data[i - 1]) == ending[left - 1])
            left--;
        else if (!is_separator(name.data[i - 1]) || i == name.size)
            return false;
    return left == 0;
}

static bool has_any_ending(struct span name, const char *const *endings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (has_ending(name, endings[i]))
            return true;
    return false;
}

/* A variable such as PAGE_TOKEN may well be the credential for a page. */
static bool names_bookmark(struct span name)
{
    char letters[32];
    size_t count = 0;
    bool is_variable = true;
    for (size_t i = 0; i < name.size && count < sizeof letters; i++) {
        is_variable &= !islower((unsigned char)name.data[i]);
        if (!is_separator(name.data[i]))
            letters[count++] = name.data[i];
    }
    return !is_variable && is_among((struct span){letters, count}, bookmarks, COUNT_OF(bookmarks));
}

bool names_credential(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(switch_prefixes); i++)
        if (has_prefix(name, switch_prefixes[i]))
            return false;
    if (has_any_ending(name, secret_endings, COUNT_OF(secret_endings)))
        return !names_bookmark(name);
    size_t start = name.size;
    while (start && !is_separator(name.data[start - 1]))
        start--;
    return start && is_among((struct span){name.data + start, name.size - start}, secret_words,
                             COUNT_OF(secret_words));
}

enum secret_kind secret_kind_named(struct span name, bool in_query)
{
    if (names_credential(name) ||
        (in_query && (is_among(name, query_names, COUNT_OF(query_names)) ||
                      is_among(name, secret_words, COUNT_OF(secret_words)))))
        return WHOLE_SECRET;
    bool is_key_variable = name.size > 4 && starts_with(name.data + name.size - 4, "_KEY");
    bool is_doubtful = is_key_variable || (in_query && span_is(name, "code")) ||
                       has_any_ending(name, doubtful_endings, COUNT_OF(doubtful_endings));
    return is_doubtful ? SECRET_IF_RANDOM : NOT_SECRET;
}

bool names_credential_header(struct span name)
{
    return has_any_ending(name, header_endings, COUNT_OF(header_endings)) ||
           ((has_prefix(name, "x-") || has_prefix(name, "X-")) && names_credential(name));
}

/* Letters and digits both, with nothing else but `punctuation`. */
static bool is_mixture(struct span text, const char *punctuation)
{
    bool letter = false, digit = false;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = text.data[i];
        letter |= isalpha(c) != 0;
        digit |= isdigit(c) != 0;
        if (!isalnum(c) && !strchr(punctuation, c))
            return false;
    }
    return letter && digit;
}

bool looks_like_password(struct span text)
{
    return text.size >= SHORTEST_PASSWORD && is_mixture(text, "!#$%&*+,-./:=?@^_~");
}

bool looks_random(struct span text)
{
    return text.size >= SHORTEST_RANDOM && is_mixture(text, "_-");
}

static bool is_path(struct span value)
{
    if (has_prefix(value, "./") || has_prefix(value, "../") || has_prefix(value, "~/"))
        return true;
    /* One base64 key in 64 starts with a slash. Unlike a path, it has many capitals. */
    size_t capitals = 0;
    for (size_t i = 0; i < value.size; i++)
        capitals += isupper((unsigned char)value.data[i]) != 0;
    bool encoded = value.size >= SHORTEST_KEY_LINE && capitals > value.size / 5;
    return value.data[0] == '/' && !(encoded && is_mixture(value, "+/="));
}

static bool is_reference(struct span value)
{
    if (has_prefix(value, "<secret:") || has_prefix(value, "{{") || span_is(value, "%s") ||
        span_has(value, "$(") || span_has(value, "${"))
        return true;
    size_t name = 1;
    while (name < value.size &&
           (isalnum((unsigned char)value.data[name]) || value.data[name] == '_'))
        name++;
    return value.data[0] == '`' ||
           (value.data[0] == '$' && (name == value.size || strchr("/@:", value.data[name])));
}

bool may_be_credential(struct span value)
{
    return value.size && !is_path(value) && !is_reference(value) &&
           !is_among(value, settings, COUNT_OF(settings));
}

const struct secret_option *secret_options_of(struct span tool)
{
    for (const struct secret_option *option = secret_options; option->tool; option++)
        if (tool.size && option->tool[0] == tool.data[0] && span_is(tool, option->tool))
            return option;
    return NULL;
}
