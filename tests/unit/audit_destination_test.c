#include "broker/audit/export/destination.h"
#include "tests/unit/check.h"

static bool is_accepted(const char *endpoint, const char *header)
{
    cleanup_arena struct arena arena = {0};
    cleanup_destination struct otlp_destination destination = {0};
    const struct destination_flags flags = {endpoint, .headers = {&header, 1}};
    struct error err;
    bool accepted = destination_choose(&destination, &flags, &arena, &err);
    if (!accepted)
        CHECK_CONTAINS(err.message, "unencrypted");
    return accepted;
}

TEST(a_credential_leaves_the_machine_only_encrypted_unless_asked)
{
    EACH_STRING (header, "authorization: Bearer x", "X-Api-Key: a1b2c3d4e5f6") {
        CHECK(!is_accepted("http://otel.test:4318", header));
        CHECK(!is_accepted("http://localhost@otel.test", header));
        CHECK(is_accepted("https://otel.test", header));
        CHECK(is_accepted("http://localhost:4318/", header));
        CHECK(is_accepted("http://[::1]:4318", header));
    }
    CHECK(is_accepted("http://otel.test:4318", "X-Scope-OrgID: team"));
    CHECK(!is_accepted("http://me:hunter2@otel.test", ""));
    setenv("OTEL_EXPORTER_OTLP_INSECURE", "true", 1);
    CHECK(is_accepted("http://me:hunter2@otel.test", ""));
}
