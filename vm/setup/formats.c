#include "vm/setup/formats.h"

#include <elf.h>
#include <sys/param.h>

/* Offsets in the header of the x86 boot protocol. */
enum {
    BOOT_SETUP_SECTORS = 0x1f1,
    BOOT_MAGIC = 0x202,
    BOOT_VERSION = 0x206,
    BOOT_PAYLOAD_OFFSET = 0x248,
    BOOT_PAYLOAD_SIZE = 0x24c,
};

enum {
    FIRST_VERSION_WITH_PAYLOAD = 0x208,
    SECTOR_BYTES = 512,
    PAGE_BYTES = 4096,
    MAX_SEGMENTS = 16,
    NOTE_PVH_ENTRY = 18, /* XEN_ELFNOTE_PHYS32_ENTRY */
};

static bool slice(struct span whole, uint64_t offset, uint64_t size, struct span *part)
{
    if (offset > whole.size || size > whole.size - offset)
        return false;
    *part = (struct span){whole.data + offset, size};
    return true;
}

static bool copy_out(struct span whole, uint64_t offset, void *out, size_t size)
{
    struct span part;
    return slice(whole, offset, size, &part) && memcpy(out, part.data, size);
}
#define READ_AT(whole, offset, out) copy_out(whole, offset, out, sizeof *(out))

bool bzimage_payload(struct span image, struct span *payload, struct error *err)
{
    uint8_t sectors;
    uint16_t version;
    uint32_t offset, size;
    struct span magic;
    if (!slice(image, BOOT_MAGIC, 4, &magic) || !span_is(magic, "HdrS") ||
        !READ_AT(image, BOOT_SETUP_SECTORS, &sectors) || !READ_AT(image, BOOT_VERSION, &version) ||
        !READ_AT(image, BOOT_PAYLOAD_OFFSET, &offset) ||
        !READ_AT(image, BOOT_PAYLOAD_SIZE, &size) || version < FIRST_VERSION_WITH_PAYLOAD)
        return fail(err, "it is not a bzImage for x86-64");
    uint64_t start = ((uint64_t)(sectors ?: 4) + 1) * SECTOR_BYTES + offset;
    if (size <= sizeof(uint32_t) || !slice(image, start, size, payload))
        return fail(err, "it is cut short");
    /* The size once decompressed comes last. Only in gzip is that a part of the format. */
    if (!span_skip(&(struct span){payload->data, payload->size}, "\x1f\x8b"))
        payload->size -= sizeof(uint32_t);
    return true;
}

static bool read_header(struct span file, int type, Elf64_Ehdr *header, struct error *err)
{
    return (READ_AT(file, 0, header) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
            header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64 &&
            header->e_type == type && header->e_phoff <= file.size &&
            header->e_shoff <= file.size) ||
           fail(err, "it is not a whole ELF file of the right kind for x86-64");
}

static bool has_pvh_entry(struct span notes)
{
    Elf64_Nhdr note;
    for (uint64_t at = 0; READ_AT(notes, at, &note);
         at +=
         sizeof note + roundup((uint64_t)note.n_namesz, 4) + roundup((uint64_t)note.n_descsz, 4)) {
        struct span name;
        if (note.n_type == NOTE_PVH_ENTRY && slice(notes, at + sizeof note, note.n_namesz, &name) &&
            span_equal(name, SPAN("Xen\0")))
            return true;
    }
    return false;
}

/* The loader supplies a segment's final zeroes, of which a kernel has megabytes. */
static void add_segment(struct buffer *out, Elf64_Phdr *segment, struct span contents)
{
    while (segment->p_type == PT_LOAD && contents.size && !contents.data[contents.size - 1])
        contents.size--;
    while (out->size % PAGE_BYTES)
        buffer_add_char(out, '\0');
    segment->p_offset = out->size;
    segment->p_filesz = contents.size;
    if (segment->p_type == PT_LOAD)
        segment->p_align = PAGE_BYTES;
    buffer_add(out, contents.data, contents.size);
}

bool vmlinux_strip(struct span vmlinux, struct buffer *out, struct error *err)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    if (!read_header(vmlinux, ET_EXEC, &header, err))
        return false;
    size_t table_size = header.e_phnum * sizeof *segments;
    if (header.e_phentsize != sizeof *segments || header.e_phnum > MAX_SEGMENTS ||
        !copy_out(vmlinux, header.e_phoff, segments, table_size))
        return fail(err, "its table of segments is damaged");
    header.e_phoff = sizeof header;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    buffer_resize(out, 0);
    buffer_add(out, &header, sizeof header);
    buffer_add(out, segments, table_size);

    bool bootable = false;
    for (Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        struct span contents;
        if (!slice(vmlinux, segment->p_offset, segment->p_filesz, &contents))
            return fail(err, "it is cut short");
        bootable |= segment->p_type == PT_NOTE && has_pvh_entry(contents);
        add_segment(out, segment, contents);
    }
    memcpy(out->data + sizeof header, segments, table_size);
    return bootable || fail(err, "it has no PVH entry point");
}

static bool read_section(struct span file, const Elf64_Ehdr *header, size_t index, uint32_t *name,
                         struct span *contents)
{
    Elf64_Shdr section;
    if (!READ_AT(file, header->e_shoff + index * sizeof section, &section))
        return false;
    *name = section.sh_name;
    return slice(file, section.sh_offset, section.sh_size, contents);
}

static bool find_modinfo(struct span file, const Elf64_Ehdr *header, struct span *contents)
{
    const struct span wanted = SPAN(".modinfo\0");
    struct span names, name;
    uint32_t at;
    if (!read_section(file, header, header->e_shstrndx, &at, &names))
        return false;
    for (size_t i = 0; i < header->e_shnum; i++) {
        if (read_section(file, header, i, &at, contents) && slice(names, at, wanted.size, &name) &&
            span_equal(name, wanted))
            return true;
    }
    return false;
}

bool module_dependencies(struct span module, struct span *names, struct error *err)
{
    Elf64_Ehdr header;
    struct span info;
    if (!read_header(module, ET_REL, &header, err))
        return false;
    if (!find_modinfo(module, &header, &info))
        return fail(err, "it has no .modinfo section");
    while (info.size) {
        span_cut(&info, '\0', names);
        if (span_skip(names, "depends="))
            return true;
    }
    *names = SPAN("");
    return true;
}

static bool is_built_in(struct span config, const char *option)
{
    for (struct span line; config.size;) {
        span_cut(&config, '\n', &line);
        if (span_skip(&line, option) && span_is(line, "=y"))
            return true;
    }
    return false;
}

bool kernel_check_config(struct span config, struct error *err)
{
    static const struct {
        const char *option;
        const char *feature;
    } needs[] = {
        {"CONFIG_PVH", "PVH boot"},           {"CONFIG_BPF_LSM", "BPF LSM"},
        {"CONFIG_MEMCG", "memory cgroups"},   {"CONFIG_CGROUP_PIDS", "process cgroups"},
        {"CONFIG_DEBUG_INFO_BTF", "BTF"},     {"CONFIG_USER_NS", "user namespaces"},
        {"CONFIG_SECCOMP_FILTER", "seccomp"}, {"CONFIG_SECURITY_LANDLOCK", "Landlock"},
    };
    cleanup_buffer struct buffer missing = {0};
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        if (!is_built_in(config, needs[i].option))
            buffer_printf(&missing, "%s%s (%s)", missing.size ? ", " : "", needs[i].feature,
                          needs[i].option);
    }
    return !missing.size || fail(err, "it lacks %s", missing.data);
}
