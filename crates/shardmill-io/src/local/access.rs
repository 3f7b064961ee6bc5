//! Gives a replacement file the owner, permissions and extended attributes of the original.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

/// Copies what this process may set. Where it may not, the mode is narrowed, so that no user gains
/// access. File systems without owners or modes reject these calls, and have nothing to lose.
pub fn copy_access(original: &File, replacement: &File) -> io::Result<()> {
    let metadata = original.metadata()?;
    let has_same_group = fchown(replacement, None, Some(metadata.gid())).is_ok();
    let acl = copy_attributes(original, replacement);
    let mode = narrow_mode(metadata.mode() & 0o777, has_same_group, acl);
    replacement.set_permissions(Permissions::from_mode(mode)).ok();
    // Last, because only the owner may change the rest.
    fchown(replacement, Some(metadata.uid()), None).ok();
    Ok(())
}

/// What became of the original's POSIX access control list.
#[derive(Clone, Copy)]
enum Acl {
    Absent,
    Copied,
    Mismatched,
}

fn narrow_mode(mode: u32, has_same_group: bool, acl: Acl) -> u32 {
    match (has_same_group, acl) {
        (true, Acl::Absent | Acl::Copied) => mode,
        // Users move between the classes "group" and "other", so both get only their common bits.
        (false, Acl::Absent) => (mode & 0o700) | (((mode >> 3) & mode & 0o7) * 0o11),
        // With an ACL, the group bits are a mask and do not say who had access.
        _ => mode & 0o700,
    }
}

#[cfg(target_os = "linux")]
fn copy_attributes(original: &File, replacement: &File) -> Acl {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};

    const ACL_NAME: &[u8] = b"system.posix_acl_access";
    /// These are valid only for the original's content.
    const CONTENT_ATTRIBUTES: [&[u8]; 3] =
        [b"security.capability", b"security.ima", b"security.evm"];
    /// The kernel's limit for one value, and for the list of names.
    const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
    // The replacement may have inherited its directory's default ACL.
    fremovexattr(replacement, ACL_NAME).ok();
    let has_inherited_acl = fgetxattr(replacement, ACL_NAME, &mut value[..]).is_ok();
    let mut acl = if has_inherited_acl { Acl::Mismatched } else { Acl::Absent };

    let names_length = flistxattr(original, &mut names[..]).unwrap_or(0);
    let names = names[..names_length].split(|&byte| byte == 0);
    for name in names.filter(|name| !name.is_empty() && !CONTENT_ATTRIBUTES.contains(name)) {
        let copied = fgetxattr(original, name, &mut value[..])
            .and_then(|length| fsetxattr(replacement, name, &value[..length], XattrFlags::empty()));
        if name == ACL_NAME {
            acl = if copied.is_ok() { Acl::Copied } else { Acl::Mismatched };
        }
    }
    acl
}

#[cfg(not(target_os = "linux"))]
fn copy_attributes(_: &File, _: &File) -> Acl {
    Acl::Absent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mode_never_grants_access_to_new_users() {
        assert_eq!(narrow_mode(0o660, true, Acl::Absent), 0o660);
        assert_eq!(narrow_mode(0o660, false, Acl::Absent), 0o600);
        assert_eq!(narrow_mode(0o664, false, Acl::Absent), 0o644);
        assert_eq!(narrow_mode(0o604, false, Acl::Absent), 0o600);
        assert_eq!(narrow_mode(0o664, false, Acl::Copied), 0o600);
        assert_eq!(narrow_mode(0o664, true, Acl::Mismatched), 0o600);
    }
}
