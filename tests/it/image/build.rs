//! Making images by hand, so that a test can put anything in them.

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};
use tar::EntryType;

use crate::support::World;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const OURS: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// A tar stream that is written with no check at all.
#[derive(Clone, Default)]
pub struct Layer(pub Vec<u8>);

impl Layer {
    pub fn busybox() -> Self {
        let binary = std::fs::read("/bin/busybox").expect("install busybox-static");
        let layer = Self::default().dir("bin").entry(EntryType::Regular, "bin/busybox", 0o755, "", &binary);
        let applets = "sh cat ls env id find sort stat touch mkdir rm echo true sleep wget test chown";
        applets.split(' ').fold(layer, |layer, name| layer.symlink(&format!("bin/{name}"), "busybox"))
    }

    pub fn entry(mut self, kind: EntryType, path: &str, mode: u32, target: &str, content: &[u8]) -> Self {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(4242);
        header.set_gid(4242);
        header.set_mtime(1_000_000_000);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.0.extend([header.as_bytes(), content].concat());
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub fn file(self, path: &str, content: &str) -> Self {
        self.entry(EntryType::Regular, path, 0o644, "", content.as_bytes())
    }

    pub fn dir(self, path: &str) -> Self {
        self.entry(EntryType::Directory, path, 0o755, "", b"")
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, 0o777, target, b"")
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, path, 0o644, target, b"")
    }
}

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", sandbox::state::digest(bytes))
}

/// An OCI layout in the user's home.
pub struct Layout<'a> {
    world: &'a World,
    pub path: PathBuf,
    tags: Vec<Value>,
}

impl<'a> Layout<'a> {
    pub fn new(world: &'a World) -> Self {
        let path = world.home.join("layout");
        world.write(path.join("oci-layout"), r#"{"imageLayoutVersion": "1.0.0"}"#);
        Self { world, path, tags: Vec::new() }
    }

    pub fn blob_path(&self, descriptor: &Value) -> PathBuf {
        self.path.join("blobs").join(descriptor["digest"].as_str().unwrap().replace(':', "/"))
    }

    pub fn read(&self, descriptor: &Value) -> Value {
        serde_json::from_str(&self.world.read(self.blob_path(descriptor))).unwrap()
    }

    pub fn blob(&self, media_type: &str, bytes: impl AsRef<[u8]>) -> Value {
        let bytes = bytes.as_ref();
        let descriptor = json!({ "mediaType": media_type, "digest": digest(bytes), "size": bytes.len() });
        self.world.write(self.blob_path(&descriptor), bytes);
        descriptor
    }

    /// A manifest's descriptor. `overrides` replaces top-level fields of the configuration.
    pub fn image(&self, layers: &[Layer], overrides: Value) -> Value {
        let tars: Vec<Vec<u8>> = layers.iter().map(|layer| [&layer.0[..], &[0; 1024]].concat()).collect();
        let rootfs = json!({ "type": "layers", "diff_ids": tars.iter().map(|tar| digest(tar)).collect::<Vec<_>>() });
        let mut config = json!({ "os": "linux", "architecture": OURS, "rootfs": rootfs, "config": {} });
        config.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        let pack = |tar: &Vec<u8>| {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
            packer.write_all(tar).unwrap();
            self.blob("application/vnd.oci.image.layer.v1.tar+gzip", packer.finish().unwrap())
        };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.blob("application/vnd.oci.image.config.v1+json", config.to_string()),
            "layers": tars.iter().map(pack).collect::<Vec<_>>(),
        });
        self.blob(MANIFEST, manifest.to_string())
    }

    pub fn index(&self, images: &[(&str, &Value)]) -> Value {
        let entry = |&(architecture, image): &(&str, &Value)| {
            let mut entry = image.clone();
            entry["platform"] = json!({ "os": "linux", "architecture": architecture });
            entry
        };
        let kind = "application/vnd.oci.image.index.v1+json";
        let entries: Vec<_> = images.iter().map(entry).collect();
        self.blob(kind, json!({ "schemaVersion": 2, "mediaType": kind, "manifests": entries }).to_string())
    }

    /// Points `tag` at an image or an index, and gives the reference for it.
    pub fn tag(&mut self, tag: &str, descriptor: &Value) -> String {
        let mut entry = descriptor.clone();
        entry["annotations"] = json!({ "org.opencontainers.image.ref.name": tag });
        self.tags.retain(|old| old["annotations"] != entry["annotations"]);
        self.tags.push(entry);
        let index = json!({ "schemaVersion": 2, "manifests": self.tags });
        self.world.write(self.path.join("index.json"), index.to_string());
        format!("oci:{}:{tag}", self.path.display())
    }

    pub fn add(&mut self, tag: &str, layers: &[Layer]) -> String {
        self.tag(tag, &self.image(layers, json!({})))
    }
}
