/* SPDX-License-Identifier: GPL-2.0-only */
/* Block device stacks, laid out in a scratch folder as sysfs has them. */
#include "consumerd/engine/placement/storage.h"
#include "tests/unit/scratch.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#define PCI0 "sys/devices/pci0000:00/0000:00:01.0"
#define PCI1 "sys/devices/pci0000:80/0000:80:01.0"
#define VIRTUAL "sys/devices/virtual/block"
#define SDA PCI0 "/ata1/host0/target0:0:0/0:0:0:0/block/sda"
#define NVME PCI1 "/nvme/nvme0/nvme0n1"

static void add_two_disks(void)
{
	scratch_write(PCI0 "/numa_node", "0\n");
	scratch_write(PCI1 "/numa_node", "3\n");
	scratch_folder(SDA "/slaves");
	scratch_write(NVME "/nvme0n1p2/partition", "2\n");
}

static void assert_storage(const char *folder, const char *nodes)
{
	static unsigned minor;
	struct nd_storage storage = {0};

	scratch_link(scratch_format("sys/dev/block/4000:%u", ++minor), folder);
	nd_storage_add_device(&storage, scratch_root(), makedev(4000, minor));
	assert_string_equal(storage.device, basename(folder));
	assert_string_equal(nd_cpuset_format(&storage.nodes).text, nodes);
}

static void disks_and_partitions_are_on_their_controllers_node(void **state)
{
	add_two_disks();
	assert_storage(SDA, "0");
	assert_storage(NVME "/nvme0n1p2", "3");
	scratch_write(PCI1 "/nvme/nvme0/numa_node", "-1\n");
	assert_storage(NVME, "3");
	scratch_write(PCI1 "/numa_node", "-1\n");
	assert_storage(NVME, "none");
}

static void lvm_and_md_are_on_the_nodes_of_their_members(void **state)
{
	add_two_disks();
	scratch_link(VIRTUAL "/dm-0/slaves/nvme0n1p2", NVME "/nvme0n1p2");
	assert_storage(VIRTUAL "/dm-0", "3");

	scratch_link(VIRTUAL "/md0/slaves/dm-0", VIRTUAL "/dm-0");
	scratch_link(VIRTUAL "/md0/slaves/sda", SDA);
	scratch_write(VIRTUAL "/md0/md0p1/partition", "1\n");
	assert_storage(VIRTUAL "/md0/md0p1", "0,3");
}

static void multipath_nvme_is_on_the_nodes_of_its_paths(void **state)
{
#define SUBSYSTEM "sys/devices/virtual/nvme-subsystem/nvme-subsys1"
	add_two_disks();
	scratch_link(SUBSYSTEM "/nvme1", PCI0 "/nvme/nvme1");
	scratch_link(SUBSYSTEM "/nvme2", PCI1 "/nvme/nvme2");
	scratch_folder(PCI0 "/nvme/nvme1/nvme1c1n1");
	scratch_folder(PCI1 "/nvme/nvme2/nvme1c2n1");
	scratch_folder(PCI1 "/nvme/nvme2/nvme1c2n2");
	scratch_write(SUBSYSTEM "/nvme1n1/nvme1n1p1/partition", "1\n");
	scratch_folder(SUBSYSTEM "/nvme1n2");
	assert_storage(SUBSYSTEM "/nvme1n1/nvme1n1p1", "0,3");
	assert_storage(SUBSYSTEM "/nvme1n2", "3");
}

static void place_scratch_on(const char *folder)
{
	struct statfs system;
	struct stat status;

	assert_int_equal(stat(".", &status) | statfs(".", &system), 0);
	if ((unsigned)system.f_type == BTRFS_SUPER_MAGIC)
		skip(); /* it is looked up by UUID */

	const char *link =
		scratch_format("sys/dev/block/%u:%u", major(status.st_dev), minor(status.st_dev));
	unlink(link);
	scratch_link(link, folder);
}

static void a_loop_device_is_where_its_file_is(void **state)
{
	add_two_disks();
	scratch_write("image", "");
	scratch_write(VIRTUAL "/loop0/loop/backing_file", "image\n");
	assert_storage(VIRTUAL "/loop0", "none");

	place_scratch_on(NVME);
	assert_storage(VIRTUAL "/loop0", "3");

	scratch_write(VIRTUAL "/loop1/loop/backing_file", "./other (deleted)\n");
	assert_storage(VIRTUAL "/loop1", "3");

	/* The file's path can be hidden by a mount of the loop device itself. */
	place_scratch_on(VIRTUAL "/loop0");
	assert_storage(VIRTUAL "/loop0", "none");
}

static void btrfs_is_on_the_nodes_of_its_devices(void **state)
{
	struct nd_storage storage = {0};

	add_two_disks();
	scratch_link("sys/fs/btrfs/uuid/devices/sda", SDA);
	scratch_link("sys/fs/btrfs/uuid/devices/nvme0n1p2", NVME "/nvme0n1p2");
	nd_storage_add_btrfs(&storage, scratch_root(), "uuid");
	assert_string_equal(nd_cpuset_format(&storage.nodes).text, "0,3");
}

static void a_file_system_without_a_device_has_no_node(void **state)
{
	struct nd_storage storage = {0};

	nd_storage_add_path(&storage, "", "/proc");
	assert_string_equal(storage.device, "");
	assert_true(nd_cpuset_is_empty(&storage.nodes));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(disks_and_partitions_are_on_their_controllers_node),
		scratch_test(lvm_and_md_are_on_the_nodes_of_their_members),
		scratch_test(multipath_nvme_is_on_the_nodes_of_its_paths),
		scratch_test(a_loop_device_is_where_its_file_is),
		scratch_test(btrfs_is_on_the_nodes_of_its_devices),
		scratch_test(a_file_system_without_a_device_has_no_node),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
