# Health checks for Evenkeel's kinds, as a patch for Argo CD's settings:
#   kubectl -n argocd patch configmap argocd-cm --patch-file integrations/argocd-health.yaml
data:
  resource.customizations.health.apps.karmada.io_WorkloadRebalancer: &health |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function holds(name)
      return conditions[name] ~= nil and conditions[name].status == "True"
    end
    local function verdict(health, name)
      return { status = health, message = conditions[name].message }
    end

    local generation = obj.metadata.generation
    local observed = status.observedGeneration or (conditions.Applied or {}).observedGeneration
    if obj.metadata.deletionTimestamp ~= nil then
      return { status = "Progressing", message = "It is being deleted." }
    elseif next(conditions) == nil or observed ~= nil and observed ~= generation then
      return { status = "Progressing", message = "Evenkeel has yet to report on this version." }
    elseif holds("Stalled") then
      return verdict("Degraded", "Stalled")
    elseif holds("Reconciling") then
      local is_paused = conditions.Reconciling.reason == "Paused"
      return verdict(is_paused and "Suspended" or "Progressing", "Reconciling")
    elseif conditions.Active ~= nil and conditions.Active.reason == "Suspended" then
      return verdict("Suspended", "Active")
    end
    -- A Cluster has the first. A Work that an agent applies has only the second.
    for _, name in ipairs({ "Ready", "Applied" }) do
      if conditions[name] ~= nil and not holds(name) then
        return verdict("Degraded", name)
      end
    end
    return { status = "Healthy" }
  resource.customizations.health.evenkeel.io_RebalancePolicy: *health
  resource.customizations.health.work.karmada.io_ResourceBinding: *health
  resource.customizations.health.work.karmada.io_ClusterResourceBinding: *health
  resource.customizations.health.work.karmada.io_Work: *health
  resource.customizations.health.cluster.karmada.io_Cluster: *health
