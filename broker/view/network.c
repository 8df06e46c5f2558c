#include "broker/view/network.h"

#include "common/memory.h"

/* In the order in which Go and others try them. */
static const char *const root_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Arch, Alpine, NixOS */
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* Fedora, RHEL */
    "/etc/ssl/ca-bundle.pem",                            /* openSUSE */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* newer Fedora */
    "/etc/ssl/cert.pem",
};

const char *host_root_bundle(void)
{
    for (size_t i = 0; i < COUNT_OF(root_bundles); i++) {
        if (access(root_bundles[i], R_OK) == 0)
            return root_bundles[i];
    }
    return NULL;
}
