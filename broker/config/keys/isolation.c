#include "broker/config/keys/isolation.h"

static bool parse_kind(const char *setting, const char *name, enum isolation_kind *kind,
                       struct error *err)
{
    static const char *const names[] = {
        [ISOLATION_AUTO] = "auto", [ISOLATION_NAMESPACES] = "namespaces", [ISOLATION_VM] = "vm"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (string_equal(name, names[i])) {
            *kind = (enum isolation_kind)i;
            return true;
        }
    }
    return fail(err, "%s cannot be \"%.100s\"; use \"auto\", \"namespaces\" or \"vm\"", setting,
                name);
}

static bool parse_accel(const char *setting, const char *name, bool *emulate, struct error *err)
{
    *emulate = string_equal(name, "tcg");
    return *emulate || string_equal(name, "kvm") ||
           fail(err, "%s cannot be \"%.100s\"; use \"kvm\", or \"tcg\" for emulation", setting,
                name);
}

bool read_isolation(const struct parser *parser, const struct node *node)
{
    return parse_kind("\"isolation\"", json_string_value(node->value),
                      &parser->settings->isolation.kind, parser->err) ||
           json_blame(parser->file, node->place, parser->err);
}

static bool read_accel(const struct parser *parser, const struct node *node)
{
    return parse_accel("\"vm.accel\"", json_string_value(node->value),
                       &parser->settings->isolation.emulate, parser->err) ||
           json_blame(parser->file, node->place, parser->err);
}

const struct key vm_keys[] = {
    {"accel", JSON_STRING, "\"tcg\"", read_accel},
    {0},
};

bool isolation_apply_flags(struct isolation_settings *settings, const struct config_flags *flags,
                           struct error *err)
{
    bool was_vm = settings->kind == ISOLATION_VM;
    if (flags->isolation && !parse_kind("--isolation", flags->isolation, &settings->kind, err))
        return false;
    if (was_vm && settings->kind != ISOLATION_VM)
        settings->emulate = false; /* it went with the file's microVM */
    if (settings->kind == ISOLATION_NAMESPACES && (flags->cold || flags->accel))
        return fail(err, "%s is for a microVM; add --isolation vm, or leave it out",
                    flags->cold ? "--cold" : "--accel");
    settings->cold = flags->cold;
    return !flags->accel || parse_accel("--accel", flags->accel, &settings->emulate, err);
}
