use super::*;

fn pod(requests: Value) -> Value {
    json!({"spec": {"containers": [{"resources": {"requests": requests}}]}})
}

/// Each as `NAME REPLICAS CPU MEMORY`.
fn components(kind: &str, spec: Value) -> Vec<String> {
    let object = object(kind, spec, Value::Null);
    let line = |it: evenkeel_api::Component| {
        let requests = it.replica_requirements.unwrap_or_default().resource_request;
        format!("{} {} {} {}", it.name, it.replicas, requests.get("cpu"), requests.get("memory"))
    };
    kinds::of(&object).components(&object).into_iter().map(line).collect()
}

#[test]
fn flinks_memory_is_in_its_own_units() {
    for (written, wanted) in [
        ("2048m", "2Gi"),
        ("2048 MB", "2Gi"),
        ("2g", "2Gi"),
        ("2Gi", "2Gi"),
        ("1.5g", "1536Mi"),
        ("1048576", "1Mi"),
        ("plenty", "0"),
    ] {
        let spec = json!({"jobManager": {"resource": {"cpu": 0.5, "memory": written}}});
        assert_eq!(components(FLINK, spec)[0], format!("jobmanager 1 500m {wanted}"));
    }
}

#[test]
fn flink_has_as_many_task_managers_as_its_job_needs() {
    for (configuration, task_manager, wanted) in [
        (json!({}), json!({}), "5 0 0"),
        (json!({"taskmanager.numberOfTaskSlots": "2"}), json!({}), "3 0 0"),
        (json!({"taskmanager": {"numberOfTaskSlots": 5}}), json!({}), "1 0 0"),
        (json!({"taskmanager.memory.process.size": "1g"}), json!({"replicas": 2}), "2 0 1Gi"),
        (json!({}), json!({"resources": {"limits": {"cpu": "2", "memory": "1Gi"}}}), "5 2 1Gi"),
    ] {
        let spec = json!({"job": {"parallelism": 5}, "flinkConfiguration": configuration, "taskManager": task_manager});
        assert_eq!(components(FLINK, spec)[1], format!("taskmanager {wanted}"));
    }
}

#[test]
fn spark_asks_for_its_overhead_and_its_first_executors() {
    let sidecar = pod(json!({"cpu": "100m"}))["spec"]["containers"].clone();
    for (spec, wanted) in [
        (json!({}), "1 1 1408Mi"),
        (json!({"executor": {"instances": 3, "cores": 2, "memory": "10g"}}), "3 2 11Gi"),
        (
            json!({"type": "Python", "executor": {"memory": "10g", "coreRequest": "250m"}}),
            "1 250m 14Gi",
        ),
        (json!({"executor": {"memoryOverhead": "1024", "sidecars": sidecar}}), "1 1100m 2Gi"),
        (json!({"sparkConf": {"spark.executor.instances": "4"}}), "4 1 1408Mi"),
        (json!({"dynamicAllocation": {"enabled": true, "minExecutors": 6}}), "6 1 1408Mi"),
        (json!({"dynamicAllocation": {"minExecutors": 6}}), "1 1 1408Mi"),
    ] {
        assert_eq!(components(SPARK, spec)[1], format!("executor {wanted}"));
    }
    assert_eq!(components(SPARK, json!({}))[0], "driver 1 1 1408Mi");
}

#[test]
fn each_role_task_and_group_is_a_component_with_a_name_of_its_own() {
    let template = pod(json!({"cpu": "1"}));
    let roles = json!({"Master": {"template": template}, "Worker": {"replicas": 3}});
    assert_eq!(
        components(PYTORCH, json!({"pytorchReplicaSpecs": roles})),
        ["master 1 1 0", "worker 3 0 0"]
    );
    let long = "é".repeat(20);
    let tasks = json!([
        {"name": "ps", "replicas": 3, "minAvailable": 2}, {"name": "ps", "replicas": 4}, {"name": long},
    ]);
    assert_eq!(
        components(VOLCANO, json!({"tasks": tasks})),
        ["ps 2 0 0", "ps-1 4 0 0", &format!("{}-2 0 0 0", "é".repeat(15))]
    );
    let groups = json!([
        {"groupName": "tpu", "replicas": 2, "numOfHosts": 4}, {"groupName": "least", "minReplicas": 3},
        {"groupName": "idle", "replicas": 2, "suspend": true},
    ]);
    let cluster = json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": groups});
    assert_eq!(
        components(RAY_JOB, json!({"rayClusterSpec": cluster})),
        ["ray-head 1 1 0", "tpu 8 0 0", "least 3 0 0", "idle 0 0 0"]
    );
}

#[test]
fn what_an_object_names_is_needed_beside_it() {
    let mounting = |claim| json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}});
    let analysis = json!({"templates": [{"templateName": "errors"}, {"templateName": "all", "clusterScope": true}]});
    let secret = |name| json!({"envFrom": [{"secretRef": {"name": name}}]});
    for (kind, spec, wanted) in [
        (
            ROLLOUT,
            json!({
                "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "pods"},
                "strategy": {"canary": {"stableService": "web", "steps": [{"analysis": analysis}]}},
            }),
            "AnalysisTemplate/errors Deployment/pods Service/web",
        ),
        (
            UNITED,
            json!({"template": {"statefulSetTemplate": {"spec": {
                "volumeClaimTemplates": [{"metadata": {"name": "own"}}],
                "template": {"spec": {"volumes": [mounting("own"), mounting("shared")]}},
            }}}}),
            "PersistentVolumeClaim/shared",
        ),
        (
            WORKFLOW,
            json!({"serviceAccountName": "argo", "templates": [
                {"script": secret("key")}, {"container": secret("{{inputs.parameters.key}}")},
                {"steps": [[{"templateRef": {"name": "build"}}]]},
            ]}),
            "Secret/key ServiceAccount/argo WorkflowTemplate/build",
        ),
        (
            RELEASE,
            json!({"serviceAccountName": "default", "valuesFrom": [
                {"kind": "Secret", "name": "values"}, {"kind": "ConfigMap", "name": "values"},
            ]}),
            "ConfigMap/values Secret/values",
        ),
        (
            SPARK,
            json!({"imagePullSecrets": ["pull"], "volumes": [mounting("data")],
                   "driver": {"serviceAccount": "spark"}, "executor": secret("key")}),
            "PersistentVolumeClaim/data Secret/key Secret/pull ServiceAccount/spark",
        ),
        (
            "keda.sh/v1alpha1 ScaledObject",
            json!({"triggers": [
                {"authenticationRef": {"name": "own"}},
                {"authenticationRef": {"name": "all", "kind": "ClusterTriggerAuthentication"}},
            ]}),
            "TriggerAuthentication/own",
        ),
    ] {
        let object = object(kind, spec, Value::Null);
        let needs = kinds::of(&object).dependencies(&object);
        assert!(needs.iter().all(|it| it.namespace == "shop"));
        let names = Vec::from_iter(needs.iter().map(|it| format!("{}/{}", it.kind, it.name)));
        assert_eq!(names.join(" "), wanted);
    }
}
