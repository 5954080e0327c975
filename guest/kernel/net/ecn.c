// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* DCQCN's parameters, in the interface's ecn/roce_np and ecn/roce_rp as NVIDIA's driver has them.
 */
#include "net.h"

struct parameter_file {
	struct kobj_attribute attribute;
	enum hicain_dcqcn_parameter parameter;
	enum hicain_ecn_side side;
	u32 least;
	u32 most;
	u8 bit; /* of the parameter, if the file holds no more than that */
};

#define to_file(attr) container_of(attr, struct parameter_file, attribute)

static struct hicain_net *owner_of(struct kobject *side)
{
	return netdev_priv(to_net_dev(kobj_to_dev(side->parent->parent)));
}

static ssize_t show(struct kobject *side, struct kobj_attribute *attribute, char *text)
{
	const struct parameter_file *file = to_file(attribute);
	struct hicain_cmd_qos qos = hicain_qos_read(owner_of(side));
	u32 value = qos.dcqcn[file->parameter];

	return sysfs_emit(text, "%u\n", file->bit ? !!(value & file->bit) : value);
}

/* Makes the parameter the host's own, with new values for the bits of `mask`. */
static int choose(struct hicain_net *net, enum hicain_dcqcn_parameter parameter, u32 mask,
		  u32 value)
{
	struct hicain_cmd_qos *qos = hicain_qos_begin(net);

	qos->dcqcn[parameter] = (qos->dcqcn[parameter] & ~mask) | (value & mask);
	qos->own_dcqcn |= BIT(parameter);
	return hicain_qos_commit(net);
}

/* Gives the parameter back to the lab. Other priorities keep their bits. */
static int follow_lab(struct hicain_net *net, const struct parameter_file *file)
{
	struct hicain_cmd_qos *qos = hicain_qos_begin(net);
	u32 others = file->bit ? U8_MAX & ~file->bit : 0;
	u32 chosen = qos->dcqcn[file->parameter];
	int err;

	qos->own_dcqcn &= ~BIT(file->parameter);
	err = hicain_qos_commit(net);
	if (!err && (chosen ^ hicain_qos_read(net).dcqcn[file->parameter]) & others)
		err = choose(net, file->parameter, others, chosen);
	return err;
}

static ssize_t store(struct kobject *side, struct kobj_attribute *attribute, const char *text,
		     size_t size)
{
	const struct parameter_file *file = to_file(attribute);
	struct hicain_net *net = owner_of(side);
	u32 value;

	if (sysfs_streq(text, "default"))
		return follow_lab(net, file) ?: size;
	if (kstrtou32(text, 10, &value))
		return -EINVAL;
	if (value < file->least || value > file->most) {
		netdev_notice(net->netdev, "%s goes from %u to %u\n", attribute->attr.name,
			      file->least, file->most);
		return -ERANGE;
	}
	if (file->bit)
		return choose(net, file->parameter, file->bit, value * file->bit) ?: size;
	return choose(net, file->parameter, U32_MAX, value) ?: size;
}

#define FILE_OF(name, members...) \
	&(struct parameter_file){ __ATTR(name, 0644, show, store), members }.attribute.attr,
#define PARAMETER_FILE(name, side, least, most) \
	FILE_OF(name, HICAIN_DCQCN_##name, HICAIN_ECN_##side, least, most)
#define ENABLE_FILE(side, priority) \
	FILE_OF(priority, HICAIN_DCQCN_##side##_enable, HICAIN_ECN_##side, 0, 1, BIT(priority))
#define ENABLE_FILES(priority) ENABLE_FILE(np, priority) ENABLE_FILE(rp, priority)

/* clang-format off */
static struct attribute *parameter_files[] = { HICAIN_DCQCN_PARAMETERS(PARAMETER_FILE) NULL };
static struct attribute *enable_files[] = {
	ENABLE_FILES(0) ENABLE_FILES(1) ENABLE_FILES(2) ENABLE_FILES(3)
	ENABLE_FILES(4) ENABLE_FILES(5) ENABLE_FILES(6) ENABLE_FILES(7) NULL
};
/* clang-format on */

/* Each side shows its own files, and its enable mask only bit by bit. */
static umode_t mode_of(struct kobject *side, struct attribute *attribute, int index)
{
	const struct parameter_file *file =
		container_of(attribute, struct parameter_file, attribute.attr);
	bool is_mask = file->parameter == HICAIN_DCQCN_np_enable ||
		       file->parameter == HICAIN_DCQCN_rp_enable;

	if (side != owner_of(side)->ecn_sides[file->side] || (is_mask && !file->bit))
		return 0;
	return attribute->mode;
}

static const struct attribute_group *groups[] = {
	&(const struct attribute_group){ .attrs = parameter_files, .is_visible = mode_of },
	&(const struct attribute_group){
		.name = "enable", .attrs = enable_files, .is_visible = mode_of },
	NULL,
};

int hicain_ecn_files_add(struct hicain_net *net)
{
	static const char *const names[] = {
		[HICAIN_ECN_np] = "roce_np", [HICAIN_ECN_rp] = "roce_rp"
	};
	int err = 0;

	net->ecn_folder = kobject_create_and_add("ecn", &net->netdev->dev.kobj);
	if (!net->ecn_folder)
		return -ENOMEM;
	for (int side = 0; side < HICAIN_ECN_SIDES && !err; side++) {
		struct kobject *folder = kobject_create_and_add(names[side], net->ecn_folder);

		net->ecn_sides[side] = folder;
		err = folder ? sysfs_create_groups(folder, groups) : -ENOMEM;
	}
	if (err)
		hicain_ecn_files_remove(net);
	return err;
}

/* On return nobody is in one of the files. */
void hicain_ecn_files_remove(struct hicain_net *net)
{
	for (int side = 0; side < HICAIN_ECN_SIDES; side++) {
		kobject_del(net->ecn_sides[side]);
		kobject_put(net->ecn_sides[side]);
	}
	kobject_put(net->ecn_folder);
}
