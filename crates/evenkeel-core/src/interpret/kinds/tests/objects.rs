use super::*;

const KINDS: [(&str, &str); 16] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
    ("v1", "Pod"),
    ("v1", "Service"),
    ("networking.k8s.io/v1", "Ingress"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "PersistentVolume"),
    ("v1", "ServiceAccount"),
    ("v1", "Secret"),
    ("policy/v1", "PodDisruptionBudget"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole"),
];

fn needs(object: &Value) -> Vec<String> {
    let all = of(object).dependencies(object);
    all.iter().map(|it| format!("{} {}/{}", it.kind, it.namespace, it.name)).collect()
}

#[test]
fn every_workload_names_what_its_pods_refer_to() {
    let pod = json!({
        "serviceAccountName": "robot", "imagePullSecrets": [{"name": "pull"}, {"name": ""}],
        "initContainers": [{"envFrom": [{"configMapRef": {"name": "settings"}}]}],
        "containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "key"}}}, {"value": "x"}]}],
        "volumes": [
            {"configMap": {"name": "settings"}}, {"persistentVolumeClaim": {"claimName": "data"}},
            {"projected": {"sources": [{"secret": {"name": "tls"}}]}}, {"csi": {"nodePublishSecretRef": {"name": "csi"}}},
        ],
    });
    let templated = json!({"template": {"spec": pod}});
    for (api_version, kind) in &KINDS[..7] {
        let spec = match *kind {
            "Pod" => pod.clone(),
            "CronJob" => json!({"jobTemplate": {"spec": templated}}),
            _ => templated.clone(),
        };
        assert_eq!(
            needs(&object(
                api_version,
                kind,
                json!({"metadata": {"namespace": "n"}, "spec": spec})
            )),
            [
                "ConfigMap n/settings",
                "PersistentVolumeClaim n/data",
                "Secret n/csi",
                "Secret n/key",
                "Secret n/pull",
                "Secret n/tls",
                "ServiceAccount n/robot"
            ],
            "{kind}"
        );
    }
}

#[test]
fn what_a_member_makes_for_itself_is_no_dependency() {
    let pod = json!({"serviceAccountName": "default", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
    let spec = json!({"template": {"spec": pod}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    assert_eq!(needs(&object("apps/v1", "StatefulSet", json!({"spec": spec}))), [""; 0]);
    let spec = json!({"tls": [{"secretName": "tls"}, {}]});
    assert_eq!(
        needs(&object("networking.k8s.io/v1", "Ingress", json!({"spec": spec}))),
        ["Secret /tls"]
    );
}

#[test]
fn what_a_member_assigned_is_kept() {
    let balancer = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "clusterIP": "m", "clusterIPs": ["m"],
                          "healthCheckNodePort": 2, "ports": [{"name": "web", "nodePort": 3}]});
    for (kind, hub, member, expected) in [
        (
            "Service",
            json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "clusterIP": "h", "clusterIPs": ["h"],
                           "healthCheckNodePort": 1, "ports": [{"name": "web"}]}),
            &balancer,
            balancer.clone(),
        ),
        (
            "Service",
            json!({"type": "ClusterIP", "ports": [{"name": "web"}]}),
            &balancer,
            json!({"type": "ClusterIP", "clusterIP": "m", "clusterIPs": ["m"], "ports": [{"name": "web"}]}),
        ),
        ("Service", json!({"type": "ExternalName"}), &balancer, json!({"type": "ExternalName"})),
        ("Service", json!({"clusterIP": "None"}), &json!({}), json!({"clusterIP": "None"})),
        (
            "PersistentVolumeClaim",
            json!({}),
            &json!({"volumeName": "v", "storageClassName": "c"}),
            json!({"volumeName": "v", "storageClassName": "c"}),
        ),
        (
            "PersistentVolumeClaim",
            json!({"volumeName": "v"}),
            &json!({}),
            json!({"volumeName": "v"}),
        ),
        (
            "PersistentVolume",
            json!({"claimRef": {"name": "c"}}),
            &json!({"claimRef": {"uid": "u"}}),
            json!({"claimRef": {"uid": "u"}}),
        ),
    ] {
        let kept = retained(object("v1", kind, json!({"spec": hub})), &json!({"spec": member}));
        assert_eq!(kept["spec"], expected, "{kind} {hub}");
    }
}

#[test]
fn a_service_account_has_its_members_tokens_and_not_the_hubs() {
    let hub = json!({"metadata": {"name": "robot"}, "secrets": [{"name": "robot-token-hub"}, {"name": "both"}]});
    let member = json!({"secrets": [{"name": "both"}, {"name": "robot-token-member"}]});
    let kept = retained(object("v1", "ServiceAccount", hub), &member);
    assert_eq!((&kept["secrets"], kept.get("imagePullSecrets")), (&member["secrets"], None));
}

#[test]
fn addresses_are_merged_in_a_fixed_order() {
    let at = |ingress: Value| json!({"loadBalancer": {"ingress": ingress}});
    let members = reporting(&[
        at(json!([{"ip": "2", "ports": [{"port": 443}]}, {"hostname": "z"}])),
        at(json!([{"ip": "2", "ports": [{"port": 80}]}, {"ip": "1"}])),
    ]);
    for (api_version, kind) in &KINDS[7..9] {
        let mut all = json!([{"hostname": "z"}, {"ip": "1"}, {"ip": "2", "ports": [{"port": 80}, {"port": 443}]}]);
        if *kind == "Service" {
            (all[1]["ipMode"], all[2]["ipMode"]) = (json!("VIP"), json!("VIP"));
        }
        let merged = at(all);
        let mut template = object(api_version, kind, json!({"spec": {"type": "LoadBalancer"}}));
        assert_eq!(summed(&template, &members), merged);
        assert_eq!(of(&template).health(&template), Health::Unhealthy);
        template["status"] = merged.clone();
        assert_eq!(of(&template).health(&template), Health::Healthy);
        assert_eq!(summed(&template, &reporting(&[Value::Null])), json!({"loadBalancer": {}}));
    }
}

#[test]
fn storage_is_bound_when_it_is_in_every_member() {
    for (kind, second, phase) in [
        ("PersistentVolumeClaim", json!({"phase": "Bound"}), "Bound"),
        ("PersistentVolumeClaim", json!({"phase": "Lost"}), "Lost"),
        ("PersistentVolumeClaim", Value::Null, "Pending"),
        ("PersistentVolume", json!({"phase": "Available"}), "Available"),
        ("PersistentVolume", json!({"phase": "Released"}), "Bound"),
    ] {
        let members = reporting(&[json!({"phase": "Bound"}), second]);
        assert_eq!(summed(&object("v1", kind, json!({})), &members), json!({"phase": phase}));
    }
}

#[test]
fn budgets_and_autoscalers_are_summed() {
    let report = json!({"currentHealthy": 2, "disruptedPods": {"p": "t"}, "currentReplicas": 3});
    let members = reporting(&[report.clone(), report]);
    let counts = |template| {
        let mut status = summed(&template, &members);
        status.as_object_mut().unwrap().remove("conditions");
        status
    };
    assert_eq!(
        counts(object("policy/v1", "PodDisruptionBudget", json!({}))),
        json!({"currentHealthy": 4, "disruptedPods": {"a/p": "t", "b/p": "t"}})
    );
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", json!({}));
    assert_eq!(counts(autoscaler), json!({"currentReplicas": 6}));
}

#[test]
fn malformed_objects_are_neither_ready_nor_fatal() {
    for (api_version, kind) in KINDS {
        for junk in [
            json!(7),
            json!([1]),
            json!({"conditions": 1, "ports": [1], "containers": [1], "active": i64::MAX}),
        ] {
            let odd =
                object(api_version, kind, json!({"metadata": junk, "spec": junk, "status": junk}));
            let rules = of(&odd);
            assert_eq!((rules.dependencies(&odd), rules.requirements(&odd)), (vec![], None));
            assert_eq!(retained(odd.clone(), &odd)["kind"], kind);
            let members = reporting(&[rules.reflect(&odd).unwrap_or_default(), junk]);
            let summing =
                Summing { tally: WHOLE, release: Release::AsReported, now: crate::testing::at(0) };
            let status = rules.aggregate(&odd, &members, summing).unwrap_or_default();
            assert!(
                !["Available", "Complete", "Ready"].iter().any(|it| holds(&status, it)),
                "{status}"
            );
        }
    }
}
