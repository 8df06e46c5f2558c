#include "unpack/manifest.h"

#include <fcntl.h>

#include "common/members.h"
#include "unpack/unpack.h"

#ifdef __aarch64__
#define ARCHITECTURE "arm64"
#define BASE_VARIANT "v8"
#else
#define ARCHITECTURE "amd64"
#define BASE_VARIANT "v1"
#endif

enum {
    MAX_INDEXES = 16,
    MAX_LAYERS = 1024,
    MAX_NAMES_SHOWN = 20,
};

static const char *const index_types[] = {
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json", NULL};
static const char *const manifest_types[] = {"application/vnd.oci.image.manifest.v1+json",
                                             "application/vnd.docker.distribution.manifest.v2+json",
                                             NULL};

struct reading {
    struct manifest *manifest;
    int folder;
    const char *tag;
    int indexes_read;
    struct blob config;
};

enum match {
    MATCH_NONE,
    MATCH_PART,
    MATCH_WHOLE,
};

/* Among the entries of the outermost list. */
struct choice {
    const json_t *chosen;
    enum match match;
    const char *identity; /* two names for one image are no ambiguity */
    bool ambiguous;
    struct buffer names;
    size_t name_count;
};

static void choice_free(struct choice *choice)
{
    buffer_free(&choice->names);
}

static bool ends_with_part(const char *name, const char *part)
{
    size_t size = strlen(name), tail = strlen(part);
    return size >= tail && string_equal(name + size - tail, part) &&
           (size == tail || strchr("/:", name[size - tail - 1]));
}

/* "docker.io/library/app:latest" is also "app:latest", "app" and "latest". */
static enum match offer_name(const struct reading *reading, struct choice *choice, const char *name)
{
    if (*name && choice->name_count++ < MAX_NAMES_SHOWN)
        buffer_printf(&choice->names, "%s%.80s", choice->names.size ? ", " : "", name);
    cleanup_buffer struct buffer latest = {0};
    buffer_printf(&latest, "%s:latest", reading->tag);
    if (!*reading->tag || string_equal(name, reading->tag) || string_equal(name, latest.data))
        return MATCH_WHOLE;
    return ends_with_part(name, reading->tag) || ends_with_part(name, latest.data) ? MATCH_PART
                                                                                   : MATCH_NONE;
}

/* A whole name wins, or "app:1" could not be chosen beside "team/app:1". */
static void offer_image(struct choice *choice, enum match match, const json_t *entry,
                        const char *identity)
{
    if (match == MATCH_NONE || match < choice->match)
        return;
    choice->ambiguous =
        match == choice->match && (choice->ambiguous || !string_equal(identity, choice->identity));
    choice->chosen = entry;
    choice->match = match;
    choice->identity = identity;
}

static bool check_choice(const struct reading *reading, const struct choice *choice,
                         struct error *err)
{
    if (choice->chosen && !choice->ambiguous)
        return true;
    if (choice->chosen)
        error_set(err, "it holds several images; choose one with PATH:TAG");
    else if (*reading->tag)
        error_set(err, "it holds no image for linux/" ARCHITECTURE " with the tag %.200s",
                  reading->tag);
    else
        return fail(err, "it holds no image for linux/" ARCHITECTURE);
    if (choice->names.size)
        error_append(err, ". Its tags are %s%s", choice->names.data,
                     choice->name_count > MAX_NAMES_SHOWN ? " and more" : "");
    else
        error_append(err, ". It has no tags; save one image by its name");
    return false;
}

static bool add_layer(struct reading *reading, struct blob blob, struct error *err)
{
    if (reading->manifest->layers.count == MAX_LAYERS)
        return fail(err, "the image has more than the limit of %d layers", MAX_LAYERS);
    vec_push(&reading->manifest->layers, (struct manifest_layer){blob});
    return true;
}

/* Of a descriptor's `platform`, or of a configuration. */
static bool runs_here(const json_t *platform)
{
    const char *os = text_in(platform, "os"), *architecture = text_in(platform, "architecture");
    return (!*os || string_equal(os, "linux")) &&
           (!*architecture || string_equal(architecture, ARCHITECTURE));
}

/* This leaves out attestations too. Their platform is "unknown", or they name a subject. */
static bool is_usable(const json_t *descriptor)
{
    const char *type = text_in(descriptor, "mediaType");
    return (string_is_among(type, index_types) || string_is_among(type, manifest_types)) &&
           !json_object_get(descriptor, "artifactType") &&
           !*text_in(json_object_get(descriptor, "annotations"),
                     "io.containerd.manifest.subject") &&
           runs_here(json_object_get(descriptor, "platform"));
}

/* The first for every processor of this architecture, or else the first for any. */
static const json_t *best_of(const json_t *descriptors)
{
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        const json_t *each = json_array_get(descriptors, i);
        const char *variant = text_in(json_object_get(each, "platform"), "variant");
        if (is_usable(each) && (!*variant || string_equal(variant, BASE_VARIANT)))
            return each;
        if (is_usable(each) && !best)
            best = each;
    }
    return best;
}

static struct blob blob_of(const struct reading *reading, const json_t *descriptor)
{
    return blob_with_digest(text_in(descriptor, "digest"), &reading->manifest->arena);
}

static bool follow(struct reading *reading, const json_t *descriptor, struct error *err)
{
    json_auto_t *json = blob_read_json(reading->folder, blob_of(reading, descriptor), err);
    if (!json)
        return false;
    if (string_is_among(text_in(descriptor, "mediaType"), index_types)) {
        if (++reading->indexes_read > MAX_INDEXES)
            return fail(err, "its indexes are nested deeper than the limit of %d", MAX_INDEXES);
        const json_t *best = best_of(json_object_get(json, "manifests"));
        return best ? follow(reading, best, err)
                    : fail(err, "it holds no image for linux/" ARCHITECTURE);
    }
    reading->config = blob_of(reading, json_object_get(json, "config"));
    const json_t *layers = json_object_get(json, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        if (!add_layer(reading, blob_of(reading, json_array_get(layers, i)), err))
            return false;
    }
    return true;
}

static bool read_oci(struct reading *reading, const json_t *descriptors, struct error *err)
{
    CLEANUP(choice_free) struct choice choice = {0};
    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        const json_t *each = json_array_get(descriptors, i);
        const json_t *notes = json_object_get(each, "annotations");
        const char *name = text_in(notes, "io.containerd.image.name");
        if (!*name)
            name = text_in(notes, "org.opencontainers.image.ref.name");
        if (is_usable(each))
            offer_image(&choice, offer_name(reading, &choice, name), each, text_in(each, "digest"));
    }
    return check_choice(reading, &choice, err) && follow(reading, choice.chosen, err);
}

static bool read_docker(struct reading *reading, struct error *err)
{
    struct arena *arena = &reading->manifest->arena;
    CLEANUP(choice_free) struct choice choice = {0};
    json_auto_t *images = blob_read_json(reading->folder, (struct blob){DOCKER_MANIFEST}, err);
    if (json_is_object(images))
        return fail(err, "its " DOCKER_MANIFEST " is not one of `docker save`. With skopeo, copy "
                         "the image to oci: and not to dir:");
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *each = json_array_get(images, i), *tags = json_object_get(each, "RepoTags");
        for (size_t j = 0; j == 0 || j < json_array_size(tags); j++) { /* it may have none */
            const char *name = json_string_value(json_array_get(tags, j)) ?: "";
            offer_image(&choice, offer_name(reading, &choice, name), each, text_in(each, "Config"));
        }
    }
    if (!images || !check_choice(reading, &choice, err))
        return false;
    reading->config = blob_at(choice.identity, arena);
    const json_t *layers = json_object_get(choice.chosen, "Layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        if (!add_layer(reading, blob_at(json_string_value(json_array_get(layers, i)) ?: "", arena),
                       err))
            return false;
    }
    return true;
}

static bool read_env(struct buffer *env, const json_t *entries, struct error *err)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_string_value(json_array_get(entries, i)) ?: "";
        buffer_add(env, entry, strlen(entry) + 1);
    }
    return env->size <= UNPACK_MAX_ENV_BYTES ||
           fail(err, "its Env is larger than the limit of %d bytes", UNPACK_MAX_ENV_BYTES);
}

static bool read_config(const struct reading *reading, struct error *err)
{
    struct manifest *manifest = reading->manifest;
    json_auto_t *config = blob_read_json(reading->folder, reading->config, err);
    if (!config)
        return false;
    if (!runs_here(config))
        return fail(err, "the image is for %.40s/%.40s; get the one for linux/" ARCHITECTURE,
                    text_in(config, "os"), text_in(config, "architecture"));
    const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    if (json_array_size(diff_ids) != manifest->layers.count)
        return fail(err, "its manifest lists %zu layers, but its configuration %zu",
                    manifest->layers.count, json_array_size(diff_ids));
    for (size_t i = 0; i < manifest->layers.count; i++)
        manifest->layers.items[i].diff_id =
            arena_string(&manifest->arena, json_string_value(json_array_get(diff_ids, i)) ?: "");
    return read_env(&manifest->env, json_object_get(json_object_get(config, "config"), "Env"), err);
}

/* Newer versions of Docker write both lists. Only the index can hold several platforms. */
bool manifest_read(struct manifest *manifest, int folder, const char *tag, struct error *err)
{
    struct reading reading = {manifest, folder, tag};
    json_auto_t *index = NULL;
    bool has_index = false, is_docker = false;
    if (!folder_look_for(folder, OCI_INDEX, &has_index, err) ||
        (has_index && !(index = blob_read_json(folder, (struct blob){OCI_INDEX}, err))))
        return false;
    const json_t *descriptors = json_object_get(index, "manifests");
    if (!json_array_size(descriptors) && !folder_look_for(folder, DOCKER_MANIFEST, &is_docker, err))
        return false;
    if (!index && !is_docker)
        return fail(err, "it has neither " OCI_INDEX " nor " DOCKER_MANIFEST
                         "; make an archive with `docker save`");
    return (is_docker ? read_docker(&reading, err) : read_oci(&reading, descriptors, err)) &&
           read_config(&reading, err);
}

void manifest_free(struct manifest *manifest)
{
    arena_free(&manifest->arena);
    free(manifest->layers.items);
    buffer_free(&manifest->env);
}
