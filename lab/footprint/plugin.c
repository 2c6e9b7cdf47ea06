/*
 * A plugin for QEMU's emulator. It logs the 64-byte lines of the guest's RAM that each request touches, in the order
 * of first touch. It sees addresses only, and asks for no data. The guest must have one vCPU.
 *
 * Usage: -plugin FILE,log=LOG. Compile it with -DVERSION=N, the version of QEMU's interface.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Debian 12 ships no header, so the part of the interface that is needed is declared here. */
int qemu_plugin_version = VERSION;

/* Version 7 took the plugin's id out of these callbacks, and gave them a pointer of the plugin's choosing. */
#if VERSION >= 7
#define TRANSLATION_PARAMETERS void *block, void *unused
#define RESET_PARAMETERS void *unused
#define CHOSEN_PARAMETER , void *chosen
#define CHOSEN , NULL
#else
#define TRANSLATION_PARAMETERS uint64_t unused, void *block
#define RESET_PARAMETERS uint64_t unused
#define CHOSEN_PARAMETER
#define CHOSEN
#endif

enum { NO_REGISTERS = 0, READS_AND_WRITES = 3 };

void qemu_plugin_reset(uint64_t id, void (*then)(RESET_PARAMETERS) CHOSEN_PARAMETER);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(TRANSLATION_PARAMETERS) CHOSEN_PARAMETER);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*call)(unsigned, void *), int flags, void *chosen);
void qemu_plugin_register_vcpu_mem_cb(
    void *instruction, void (*call)(unsigned, uint32_t, uint64_t, void *), int flags, int kinds, void *chosen);
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
size_t qemu_plugin_insn_size(const void *instruction);
void *qemu_plugin_insn_haddr(const void *instruction);
void *qemu_plugin_get_hwaddr(uint32_t access, uint64_t virtual_address);
bool qemu_plugin_hwaddr_is_io(const void *place);
uint64_t qemu_plugin_hwaddr_phys_addr(const void *place);
unsigned qemu_plugin_mem_size_shift(uint32_t access);
bool qemu_plugin_mem_is_store(uint32_t access);

#define LINE_BYTES 64
#define PAGE_BYTES 4096
#define GIB (UINT64_C(1) << 30)

/* The file that the lab maps too. log.py has the same layout. */
static volatile struct {
    /* The lab sets these two first: where QEMU has mapped the guest's RAM, and its size. */
    uint64_t ram_start;
    uint64_t ram_bytes;
    /* The lab counts this up from 1. Until then, the guest runs at nearly its usual speed. */
    uint64_t request;
    /* The plugin counts the entries, also those for which the file has no room. */
    uint64_t count;
    /* Twice the line's number in the guest's RAM, plus 1 for a write. */
    uint32_t entries[];
} *log_file;

static uint64_t plugin_id;
static uint64_t most_entries;
/* For each possible entry, the last request that logged it. */
static uint16_t *last_request;

/* Log an access that begins `offset` bytes into the RAM. Its part in a following page, which may lie anywhere, is left out. */
static void touch(uint64_t offset, uint64_t bytes, bool is_write)
{
    uint16_t request = log_file->request;
    uint64_t page_end = (offset / PAGE_BYTES + 1) * PAGE_BYTES;
    uint64_t end = offset + bytes < page_end ? offset + bytes : page_end;

    if (offset >= log_file->ram_bytes) {
        return;
    }
    for (uint64_t line = offset / LINE_BYTES; line * LINE_BYTES < end; line++) {
        uint32_t entry = 2 * line + is_write;

        if (last_request[entry] != request) {
            last_request[entry] = request;
            if (log_file->count < most_entries) {
                log_file->entries[log_file->count] = entry;
            }
            log_file->count++;
        }
    }
}

/*
 * A guest with 3.5 GiB or more has no RAM between 3 and 4 GiB. Newer QEMUs count that hole in an address, and 7.2 does
 * not. An address past the RAM's size tells which: Linux keeps its table of pages at the top, and uses it all the time.
 */
static uint64_t offset_in_ram(uint64_t address)
{
    static bool counts_the_hole;

    if (address < 4 * GIB || log_file->ram_bytes <= 3 * GIB) {
        return address;
    }
    counts_the_hole |= address >= log_file->ram_bytes;
    return counts_the_hole ? address - GIB : address;
}

static void on_data(unsigned vcpu, uint32_t access, uint64_t virtual_address, void *unused)
{
    void *place = qemu_plugin_get_hwaddr(access, virtual_address);

    if (place && !qemu_plugin_hwaddr_is_io(place)) {
        uint64_t offset = offset_in_ram(qemu_plugin_hwaddr_phys_addr(place));

        touch(offset, 1u << qemu_plugin_mem_size_shift(access), qemu_plugin_mem_is_store(access));
    }
}

/* A stretch of code is packed into the callback's pointer, so that nothing has to be freed when QEMU drops a block. */
#define SIZE_BITS 16

static void on_code(unsigned vcpu, void *stretch)
{
    touch((uint64_t)stretch >> SIZE_BITS, (uint64_t)stretch % (1 << SIZE_BITS), false);
}

static void instrument(TRANSLATION_PARAMETERS)
{
    /* Whatever its name says, this is an address in QEMU's own memory. */
    uint64_t offset = (uint64_t)qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(block, 0)) - log_file->ram_start;
    uint64_t bytes = 0;

    for (size_t index = 0; index < qemu_plugin_tb_n_insns(block); index++) {
        void *instruction = qemu_plugin_tb_get_insn(block, index);

        bytes += qemu_plugin_insn_size(instruction);
        qemu_plugin_register_vcpu_mem_cb(instruction, on_data, NO_REGISTERS, READS_AND_WRITES, NULL);
    }
    if (offset < log_file->ram_bytes) {
        qemu_plugin_register_vcpu_tb_exec_cb(block, on_code, NO_REGISTERS, (void *)(offset << SIZE_BITS | bytes));
    }
}

static void start_tracing(RESET_PARAMETERS)
{
    last_request = calloc(2 * log_file->ram_bytes / LINE_BYTES, sizeof *last_request);
    if (!last_request) {
        perror("ksmlab's plugin");
        abort();
    }
    qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, instrument CHOSEN);
}

/* A reset drops all translated code, so that it is translated again with the callbacks. QEMU ignores a second one. */
static void look_for_the_start(unsigned vcpu, void *unused)
{
    if (log_file->request) {
        qemu_plugin_reset(plugin_id, start_tracing CHOSEN);
    }
}

static void await_the_start(TRANSLATION_PARAMETERS)
{
    qemu_plugin_register_vcpu_tb_exec_cb(block, look_for_the_start, NO_REGISTERS, NULL);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    struct stat status;

    /* Without a log, the lab only wants to know whether this QEMU takes the plugin. */
    if (argc == 0) {
        return 0;
    }
    int fd = open(argv[0] + strlen("log="), O_RDWR | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0) {
        perror(argv[0]);
        return 1;
    }
    log_file = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (log_file == MAP_FAILED) {
        perror(argv[0]);
        return 1;
    }
    most_entries = (status.st_size - sizeof *log_file) / sizeof log_file->entries[0];
    plugin_id = id;
    qemu_plugin_register_vcpu_tb_trans_cb(id, await_the_start CHOSEN);
    return 0;
}
